//go:build !linux

package home

import "os"

func uncache(*os.File) {}
