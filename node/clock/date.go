package clock

import "time"

// Date returns a time in Unix microseconds that someone else chose, or the zero time if it is
// outside the years 0 to 9999. JSON cannot hold those, so one would spoil a whole report.
func Date(micros int64) time.Time {
	if t := time.UnixMicro(micros).UTC(); t.Year() >= 0 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}
