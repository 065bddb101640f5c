package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/cli"
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/client"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/transparency"
	"github.com/quorate/quorate/protocols/verdict"
)

// finding is what a file that passed has shown.
type finding struct {
	charter *roster.Roster
	lines   []string // in plain words
	json    any
	verdict client.Verdict // if it is one
}

// verifiers check each kind of file, by its first line without the version. They are given the whole file.
var verifiers = map[string]func(io.Reader) (finding, error){
	fault.HeaderStem(transparency.ProofHeader):          logFinding(client.VerifyProof),
	fault.HeaderStem(transparency.ArchiveHeader):        logFinding(client.VerifyArchive),
	fault.HeaderStem(strings.TrimSpace(verdict.Header)): verdictFinding,
}

func (a *app) verify() *cobra.Command {
	return &cobra.Command{
		Use: "verify FILE", Short: "Check a verdict, a proof or an archive, with no network", Args: cli.Args(1, 1),
		Example: "  quorate verify proofs/n4-bad-share.verdict",
		RunE: func(_ *cobra.Command, args []string) error {
			f, err := verifyFile(args[0])
			if err == nil {
				err = a.checkSwarm(args[0], f.charter)
			}
			if err == nil && len(f.verdict.Witnesses) > 0 {
				err = a.checkWitnesses(args[0], f.verdict)
			}
			if err != nil {
				return err
			}
			if a.json {
				return report(a, each(f.json), "", nil)
			}
			return report(a, each(append(f.lines, fmt.Sprintf("It is about swarm %x.", f.charter.Swarm()))...), "", func(line string) []string { return []string{line} })
		},
	}
}

// openInput opens a file that the user named.
func openInput(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.ErrNotFound, "there is no file %s", path)
	}
	return file, err
}

func verifyFile(path string) (finding, error) {
	const longestHeader = 64
	file, err := openInput(path)
	if err != nil {
		return finding{}, err
	}
	defer func() { _ = file.Close() }() // it was only read
	r := bufio.NewReader(file)
	start, err := r.Peek(longestHeader)
	if err != nil && !errors.Is(err, io.EOF) {
		return finding{}, err
	}
	header, _, _ := bytes.Cut(start, []byte("\n"))
	verify, ok := verifiers[fault.HeaderStem(string(header))]
	if strings.HasPrefix(string(header), transparency.OriginPrefix) {
		return finding{}, fault.New(fault.ErrCorrupt, "%s is a checkpoint, which shows nothing without the log: run `quorate audit verify --since %[1]s`", path)
	} else if !ok {
		return finding{}, fault.New(fault.ErrCorrupt, "%s fails verification: its first line is not that of any file which quorate writes; see `quorate verify --help`", path)
	}
	f, err := verify(r)
	if err != nil {
		return finding{}, fmt.Errorf("%s fails verification: %w", path, err)
	}
	return f, nil
}

// checkSwarm holds a file against the home's swarm, since anyone can found another
// and sign what they like in it.
func (a *app) checkSwarm(path string, charter *roster.Roster) error {
	swarm, r, err := a.ownSwarm()
	switch {
	case errors.Is(err, home.ErrNoSwarm):
		say("warning: there is no home with a swarm to compare with, so check that %x is the id you expect; `quorate status --json` shows it to its users", charter.Swarm())
	case err != nil:
		return err
	case swarm != charter.Swarm():
		return fault.New(fault.ErrCorrupt, "%s is about swarm %x, and this home belongs to swarm %x: to check it anyway, pass --home with an empty folder", path, charter.Swarm(), swarm)
	case r != nil && r.Contradicts(charter):
		return fault.New(fault.ErrCorrupt, "%s rests on a change of the members that this swarm never made", path)
	case len(charter.Charter()) > 0 && (r == nil || r.Epoch() < charter.Epoch()):
		say("warning: it rests on changes of the members that this home has not seen; run `quorate status`, and check it again")
	}
	return nil
}

// checkWitnesses refuses a verdict that rests on retired nodes, who could have signed since.
func (a *app) checkWitnesses(path string, v client.Verdict) error {
	witnesses := strings.Join(v.Witnesses, ", ")
	_, r, _ := a.ownSwarm() // checkSwarm has reported any error
	if r != nil && v.Lapsed(r) {
		return fault.New(fault.ErrCorrupt, "%s proves nothing now: it rests on the word of %s, and too few of them are still members; `quorate status` shows the convictions that stand", path, witnesses)
	}
	say("warning: it holds only while %s are members, which a file cannot show; check it in a home of the swarm, after `quorate status`", witnesses)
	return nil
}

// ownSwarm returns no roster for a home that has only a token.
func (a *app) ownSwarm() (swarm receipt.Hash, r *roster.Roster, err error) {
	h, err := home.Find(a.home)
	if err != nil {
		return swarm, nil, errors.Join(home.ErrNoSwarm, err)
	}
	if h.Token() != "" {
		invite, err := home.ParseToken(h.Token())
		return invite.Swarm, nil, err
	}
	if r, err = h.Roster(); err != nil {
		return swarm, nil, err
	}
	return r.Swarm(), r, nil
}

func logFinding(verify func(io.Reader) (client.Evidence, error)) func(io.Reader) (finding, error) {
	return func(r io.Reader) (finding, error) {
		e, err := verify(r)
		entries := fmt.Sprintf("entries %d to %d are", e.First, e.Last)
		if e.First == e.Last {
			entries = fmt.Sprintf("entry %d is", e.First)
		}
		return finding{charter: e.Charter, json: e, lines: []string{
			fmt.Sprintf("The %s is sound: %s in the audit log. Journal records: %d. Roster changes: %d.", e.Kind, entries, e.Records, e.Changes),
			fmt.Sprintf("Its checkpoint has %d entries, and was cosigned by %s.", e.Size, strings.Join(e.Witnesses, ", ")),
		}}, err
	}
}

func verdictFinding(r io.Reader) (finding, error) {
	file, err := io.ReadAll(io.LimitReader(r, verdict.MaxFile+1))
	if err != nil {
		return finding{}, err
	}
	v, err := client.VerifyVerdict(file)
	grounds := "by its own signatures"
	if len(v.Witnesses) > 0 {
		grounds += " and those of " + strings.Join(v.Witnesses, ", ") + ", if they are still members"
	}
	return finding{charter: v.Charter, json: v, verdict: v, lines: []string{
		fmt.Sprintf("The verdict holds: node %s is convicted of %s, %s.", v.Node, v.Kind, grounds),
		v.Explanation, "That was at " + stamp(v.Time) + ", by its clock.",
	}}, err
}
