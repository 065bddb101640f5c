package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

var update = flag.Bool("update", false, "rewrite the transcripts; read the difference before you commit it")

// A transcript is a script and, under each of its lines, all that follows from it.
// There are four nodes, every frame takes 1 ms, and the checks of a random run apply.
//
//	# a comment
//	> alice lock x group=a,b ttl=2s try durable    any command, started at once
//	> run 10ms                                     let time pass; "skip" hides the messages
//	> delay alice n1 n2, delay n1 alice            hold up frames in that direction
//	> mend alice n1 n2                             deliver them
//	> break alice n1                               lose them, and the connection
//	> kill alice, freeze alice, thaw alice         the last two also for a node
//	> crash n1, powercut n1, start n1
//	> lie n4 bad-share                             at every chance
//	> jump n1 -1h                                  move a wall clock, also a client's
//	> members n2 n3 n4 n5                          begin a change; "handover" sees it through
//	> cancel, wipe n1, off n1                      the last is for good
//	> repair n1                                    one pass of the background repair
//	> revoke bob x, grant bob x                    all tickets on a scope, and the write right
//	> count                                        the messages since the last count
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no transcripts", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			must(err)
			got := perform(t, string(want))
			if *update {
				must(os.WriteFile(file, []byte(got), 0o644))
			} else if got != string(want) {
				t.Errorf("the transcript now reads:\n%s", got)
			}
		})
	}
}

type stage struct {
	*world
	out strings.Builder
}

func perform(t *testing.T, script string) string {
	s := &stage{}
	s.world = newWorld(4, rand.New(rand.NewPCG(0, 0)), Counts{}, &s.out)
	defer s.close()
	for _, n := range s.nodes {
		n.start()
	}
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, " ") {
			s.out.WriteString(line)
		}
		if text, ok := strings.CutPrefix(line, "> "); ok {
			s.do(strings.Fields(text))
		}
	}
	if s.checkHistories(); s.violation != nil {
		t.Fatalf("%v\n%s", s.violation, &s.out)
	}
	return s.out.String()
}

func (s *stage) node(name string) *node {
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == name }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

func (s *stage) client(name string) *client {
	if i := slices.IndexFunc(s.clients, func(c *client) bool { return c.name == name }); i >= 0 {
		return s.clients[i]
	}
	return s.addClient(name)
}

func (s *stage) frozen(name string) *gate {
	if n := s.node(name); n != nil {
		return &n.frozen
	}
	return &s.client(name).frozen
}

func duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	must(err)
	return d
}

func (s *stage) do(words []string) {
	switch verb, args := words[0], words[1:]; verb {
	case "run", "skip":
		s.terse = verb == "skip"
		s.runUntil(s.now+duration(args[0]), func() bool { return false })
		s.terse = false
	case "count":
		s.log("%d messages", s.network.messages)
		s.network.messages = 0
	case "delay", "mend", "break":
		for _, other := range args[1:] {
			s.route(verb, args[0], other)
		}
	case "members":
		var target quorum.Set
		for _, name := range args {
			if s.node(name) == nil {
				s.addNode()
			}
			target |= quorum.Only(s.node(name).id)
		}
		s.regroup(target)
	case "handover":
		s.spawn(s.after, func(t *task) { s.handOver(t, never) })
	case "cancel":
		s.cancel()
	case "revoke":
		s.log("the admin revokes the tickets of %s", args[0])
		s.amend(&wire.Change{Kind: &wire.Change_Revoke{Revoke: &wire.Revocation{User: args[0], Scope: args[1]}}})
	case "grant":
		s.log("the admin lets %s write %s", args[0], args[1])
		s.amend(&wire.Change{Kind: &wire.Change_Grant{Grant: &wire.Ticket{User: args[0], Rights: uint32(roster.Write), Scope: args[1]}}})
	case "repair":
		n := s.node(args[0])
		s.spawn(s.after, func(t *task) { s.log("%s repairs: %v", args[0], copying{n, t}.copier(n.roster).Repair(copying{n, t})) })
	case "wipe":
		s.node(args[0]).wipe()
	case "off":
		s.node(args[0]).switchOff()
	case "kill":
		s.client(args[0]).kill()
	case "freeze":
		s.frozen(args[0]).closed = true
	case "thaw":
		s.frozen(args[0]).open()
	case "crash", "powercut":
		s.node(args[0]).crash(verb == "powercut")
	case "start":
		s.node(args[0]).start()
	case "jump":
		if n := s.node(args[0]); n != nil {
			n.clock.wall += duration(args[1])
		} else {
			s.client(args[0]).clock.wall += duration(args[1])
		}
	case "lie":
		n := s.node(args[0])
		n.liar = &liar{n, &plot{lies: args[1:], often: 1}}
	default:
		s.client(verb).order(parseCommand(args))
	}
}

func (s *stage) route(verb, from, to string) {
	if n := s.node(from); n != nil {
		s.client(to).routes[n.id].back.closed = true
		return
	}
	c, n := s.client(from), s.node(to)
	r := &c.routes[n.id]
	if r.out.closed = true; verb == "break" {
		c.conns[n.id].sever()
	}
	if verb != "delay" {
		r.out.open()
		r.back.open()
	}
}

func parseCommand(words []string) command {
	cmd := command{verb: words[0], name: words[1]}
	for _, word := range words[2:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "group":
			cmd.terms.Groups = strings.Split(value, ",")
		case "ttl":
			cmd.terms.Lease = duration(value)
		case "timeout":
			cmd.limit = duration(value)
		case "try":
			cmd.terms.Try = true
		case "durable":
			cmd.terms.Durable = true
		case "if":
			version, err := strconv.ParseUint(value, 10, 64)
			must(err)
			cmd.ifVersion = &version
		default:
			cmd.value = word
		}
	}
	if cmd.verb == "put" && cmd.value == "" {
		panic(fmt.Sprint("a put needs a value: ", words))
	}
	return cmd
}
