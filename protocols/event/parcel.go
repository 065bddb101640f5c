package event

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
	"github.com/quorate/quorate/protocols/wire/frugal"
)

const (
	format = 1

	// FullParcel and MaxCount are the bytes and the events at which a parcel is full.
	FullParcel = 256 << 10
	MaxCount   = 2048
	// MaxPayload leaves room for the largest event in a parcel that was nearly full.
	MaxPayload = FullParcel + MaxSize + 32<<10
	// StreamSize is the length of the id that a publishing process draws.
	StreamSize = 16
	// Skew is how far a parcel's time may be from the clock of a node that acknowledges it.
	Skew = 2 * time.Minute

	maxWaybill = 2 << 10

	waybillPurpose receipt.Purpose = "waybill"
	payloadPurpose receipt.Purpose = "event payload"
	streamPurpose  receipt.Purpose = "event stream"
)

// Stream stands for one publishing process of one user.
type Stream [16]byte

// StreamOf derives a stream from a publisher's key and the id that it drew.
func StreamOf(publisher, id []byte) Stream {
	hash := receipt.Digest(streamPurpose, publisher, id)
	return Stream(hash[:])
}

// String returns enough of it to tell streams apart in the audit log.
func (s Stream) String() string { return fmt.Sprintf("%x", s[:6]) }

// Place names a parcel: its time, and the digest of its waybill. Places sort by time.
type Place string

// PlaceAt returns the place just before all parcels of that time.
func PlaceAt(time int64) Place {
	return Place(binary.BigEndian.AppendUint64(nil, uint64(max(time, 0))))
}

// Time returns that of a parcel's place.
func (p Place) Time() int64 { return int64(binary.BigEndian.Uint64([]byte(p))) }

// Parcel is consecutive events of one stream, under one signature.
type Parcel struct {
	*wire.Waybill
	Signed *wire.Signed
	Place  Place
	// Content is the encoded payload, or nil while it is missing.
	Content []byte
}

// Pack signs a payload. The waybill lacks only what follows from those two.
func Pack(notary receipt.Notary, publisher receipt.Key, w *wire.Waybill, payload *wire.Payload) *Parcel {
	content, key := wire.Encode(payload), publisher.Public()
	digest := receipt.Digest(payloadPurpose, content)
	w.Format, w.Publisher, w.Count, w.Payload, w.Size = format, key[:], uint32(len(payload.Events)), digest[:], uint32(len(content))
	signed := &wire.Signed{Body: wire.Encode(w)}
	signed.Signature = notary.Sign(publisher, waybillPurpose, signed.Body)
	return &Parcel{w, signed, placeOf(w, signed), content}
}

func placeOf(w *wire.Waybill, signed *wire.Signed) Place {
	digest := receipt.Digest(waybillPurpose, signed.Body)
	return PlaceAt(w.Time) + Place(digest[:])
}

// Parse reads a waybill. Nothing in it can be believed before [Parcel.Verify].
func Parse(signed *wire.Signed) (*Parcel, error) {
	const keySize, mostSeq = len(receipt.PublicKey{}), 1 << 62
	w := new(wire.Waybill)
	switch {
	case signed.SizeVT() > maxWaybill || w.UnmarshalVT(signed.GetBody()) != nil || w.Format != format:
		return nil, cmp.Or(fault.CheckFormat("a waybill", w.Format, format), errors.New("a waybill is malformed"))
	case len(w.Publisher) != keySize || len(w.Stream) != StreamSize || len(w.To) != 0 && len(w.To) != keySize,
		w.First == 0 || w.First > mostSeq || w.Count == 0 || w.Count > MaxCount || w.Size > MaxPayload || w.After < 0 || w.Time <= w.After:
		return nil, errors.New("a waybill is out of bounds")
	}
	return &Parcel{Waybill: w, Signed: signed.Detached(), Place: placeOf(w, signed)}, nil
}

// Verify checks that a user of the swarm, past or present, signed the waybill for that topic.
func (p *Parcel) Verify(r *roster.Roster, topic string) error {
	if p.Topic != topic || r.NameOf(p.Sender()) == roster.Stranger || !r.Notary().Verify(p.Sender(), waybillPurpose, p.Signed.Body, p.Signed.Signature) {
		return errors.New("a waybill is not signed by a user, for this topic")
	}
	return nil
}

// Fill keeps the content if it is the one that the waybill names, and reports whether it is.
func (p *Parcel) Fill(content []byte) bool {
	if len(content) == 0 || len(content) != int(p.Size) {
		return false
	}
	digest := receipt.Digest(payloadPurpose, content)
	if !bytes.Equal(digest[:], p.Payload) {
		return false
	}
	p.Content = content
	return true
}

// Unpack decodes the content. The events point into it.
func (p *Parcel) Unpack() (*wire.Payload, error) {
	payload := new(wire.Payload)
	if frugal.DecodeInPlace(payload, p.Content) != nil || len(payload.Events) != int(p.Count) {
		return nil, errors.New("the parcel does not hold the events that its waybill counts")
	}
	return payload, nil
}

// Sender returns the publisher's key.
func (p *Parcel) Sender() receipt.PublicKey { return receipt.PublicKey(p.Publisher) }

// Source returns the stream that the parcel belongs to.
func (p *Parcel) Source() Stream { return StreamOf(p.Publisher, p.Stream) }

// Last returns the number of its last event.
func (p *Parcel) Last() uint64 { return p.First + uint64(p.Count) - 1 }

// Fresh reports whether a node may acknowledge the parcel at that wall time.
func (p *Parcel) Fresh(wall int64) bool {
	return p.Time >= Closed(wall) && p.Time <= wall+Skew.Microseconds()
}

// Closed returns the time before which no parcel is fresh any more.
func Closed(wall int64) int64 { return wall - Skew.Microseconds() }

// Route returns that of its first event.
func (p *Parcel) Route(r *roster.Roster) Route {
	route := Route{Topic: p.Topic, Sender: r.NameOf(p.Sender()), Seq: p.First}
	if len(p.To) > 0 {
		route.Recipient = r.NameOf(receipt.PublicKey(p.To))
	}
	return route
}

// Wire returns the parcel as it travels.
func (p *Parcel) Wire() *wire.Parcel { return &wire.Parcel{Waybill: p.Signed, Payload: p.Content} }
