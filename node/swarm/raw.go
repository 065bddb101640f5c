package swarm

// Read takes bytes that are not a message, such as those whose length one announced.
func (s *Stream) Read(p []byte) (int, error) { return s.reader.Read(p) }

// Write sends bytes as they are.
func (s *Stream) Write(p []byte) (int, error) {
	if err := s.write(p, writeTimeout); err != nil {
		return 0, err
	}
	return len(p), nil
}

// ReadByte is [Stream.Read] for one byte.
func (s *Stream) ReadByte() (byte, error) { return s.reader.ReadByte() }
