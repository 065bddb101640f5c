package audit

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/protocols/event"
	"github.com/quorate/quorate/protocols/wire"
)

var topicOps = map[wire.Action]string{wire.Action_PUBLISH: "publish", wire.Action_SUBSCRIBE: "subscribe", wire.Action_DELIVER: "deliver"}

// topicDetail says which events a reply is about. The key joins a publication to those
// who were let read it, and the stream to those who say that they did.
func topicDetail(r *wire.Reply) string {
	switch p, d := r.GetPublished(), r.GetDelivered(); {
	case r.Share != nil:
		return fmt.Sprintf("key %.6x", r.Share.Capsule)
	case d != nil:
		detail := fmt.Sprintf("%s of stream %s from %.64s", span(d.First, d.Last), event.StreamOf(d.Publisher, d.Stream), d.User)
		if d.Count != d.Last-d.First+1 {
			detail = fmt.Sprintf("%d of %s", d.Count, detail)
		}
		return detail
	case p != nil:
		parcel, err := event.Parse(p.Waybill)
		if err != nil {
			return "" // only a liar records that
		}
		detail := fmt.Sprintf("%s of stream %s to %.64s, key %.6x", span(parcel.First, parcel.Last()), parcel.Source(), cmp.Or(p.To, "all subscribers"), p.Capsule)
		if len(p.Hash) > 0 {
			detail += fmt.Sprintf(", hash %.32x", p.Hash)
		}
		return detail
	}
	return ""
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("event %d", first)
	}
	return fmt.Sprintf("events %d-%d", first, last)
}
