//go:build !linux

package store

import "os"

func pageByPage(*os.File, bool) {}

func unmap([]byte) {}
