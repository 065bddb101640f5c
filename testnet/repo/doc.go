// Package repo holds only tests of the repository itself: its layout, and the links in its docs.
package repo
