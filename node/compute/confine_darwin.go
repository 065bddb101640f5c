package compute

// confine has nothing to set: macOS enforces no limit on mapped memory. A worker is
// still killed when its time is up.
func confine() error { return nil }
