package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// offline returns the actor with an OpenTofu that has no registry, and whose every request
// to another machine would go to a proxy that fails the test.
func (a actor) offline() actor {
	a.t.Helper()
	a.using("tofu")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.t.Errorf("tofu tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	a.t.Cleanup(proxy.Close)
	home := a.t.TempDir()
	config := writeFile(a.t, home, "tofurc", fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", home))
	return a.with("HOME="+home, "TF_CLI_CONFIG_FILE="+config, "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL, "TF_CLI_ARGS=-no-color")
}

// project is one user's checkout of a configuration. Making its resource waits until its folder
// has a file "go".
type project struct {
	actor
	dir, state string
}

func newProject(a actor, state, value string) project {
	a.t.Helper()
	p := project{a.offline(), a.t.TempDir(), state}
	writeFile(a.t, p.dir, "main.tf", fmt.Sprintf(`terraform {
  backend "http" {}
}
resource "terraform_data" "secret" {
  triggers_replace = %q
  provisioner "local-exec" {
    command = "echo 'at' work; until [ -e go ]; do sleep 0.05; done"
  }
}`, value))
	p.tofu("init").wait().exits(0)
	return p
}

func (p project) tofu(args ...string) *process {
	p.t.Helper()
	return p.start(append([]string{"gateway", "--tfstate", p.state, "--", "tofu", "-chdir=" + p.dir}, args...)...)
}

// applying returns an apply that has the lock and is at work, and the lock's ID.
func (p project) applying() (*process, string) {
	p.t.Helper()
	apply := p.tofu("apply", "-auto-approve")
	apply.await(&apply.stdout, "at work")
	return apply, decode[struct{ ID string }](p.ok("get", p.state+".tflock"))[0].ID
}

func (p project) proceed() project {
	writeFile(p.t, p.dir, "go", "")
	return p
}

func TestOpenTofu(t *testing.T) {
	t.Parallel()
	at(t, "").using("tofu")
	s := up(t)
	secret := rand.Text()

	t.Run("the manual", func(t *testing.T) {
		dir := t.TempDir()
		writeFile(t, dir, "main.tf", blocks(t, "opentofu.md", "hcl"))
		s.alice.in(t).offline().with("GATEWAY="+s.gateway(t, "alice").url, "TF_CLI_ARGS=").follows("opentofu.md", dir)
	})

	t.Run("plan, apply and destroy", func(t *testing.T) {
		p := newProject(s.alice.in(t), "infra/app #1", secret).proceed()
		p.tofu("plan", "-out=saved", "-detailed-exitcode").wait().exits(2)
		p.tofu("apply", "saved").wait().exits(0).shows("1 added")
		p.tofu("plan", "-detailed-exitcode").wait().exits(0)
		s.bob.in(t).ok("get", p.state).shows(secret)
		denied := p
		denied.actor = s.carol.in(t).offline()
		denied.tofu("plan").wait().exits(1).says("quorate:", "denied")
		p.tofu("destroy", "-auto-approve").wait().exits(0).shows("1 destroyed")
		p.tofu("state", "list").wait().exits(0).prints("")
		p.fails(66, "get", p.state+".tflock")
	})

	t.Run("a killed apply is forced", func(t *testing.T) {
		p := newProject(s.alice.in(t), "infra/killed", secret)
		apply, id := p.applying()
		apply.signal(syscall.SIGKILL).wait()
		p.tofu("plan").wait().exits(1).says(id)
		p.tofu("force-unlock", "-force", "another-id").wait().exits(1).says(id)
		p.tofu("force-unlock", "-force", id).wait().exits(0)

		apply, _ = p.applying()
		s.gateway(t, "bob").answers(200, "UNLOCK /tfstate/"+p.state, "")
		before := p.run("get", p.state).stdout
		p.proceed()
		apply.wait().exits(1).says("was ended, so nothing was written")
		p.run("get", p.state).prints(before)
		if !bytes.Contains(readFile(t, p.dir, "errored.tfstate"), []byte(secret)) {
			t.Error("the late write was not kept aside")
		}
	})

	t.Run("two applies contend", func(t *testing.T) {
		first, second := newProject(s.alice.in(t), "infra/shared", "first"), newProject(s.bob.in(t), "infra/shared", "second").proceed()
		winner, id := first.applying()
		second.tofu("apply", "-auto-approve").wait().exits(1).says(id, "OperationTypeApply", "Quorate user alice")
		patient := second.tofu("apply", "-auto-approve", "-lock-timeout=50s")
		patient.await(&patient.stdout, "Acquiring state lock")
		first.proceed()
		winner.wait().exits(0)
		patient.wait().exits(0).shows("1 added, 0 changed, 1 destroyed")
		first.ok("get", first.state).shows("second")
	})

	for _, n := range s.nodes() {
		s.ctl("kill", n)
	}
	var named bool
	for path, data := range s.files() {
		named = named || reveals(data, []byte("infra/killed"))
		if reveals(data, []byte(secret)) || reveals(data, []byte("terraform_data")) {
			t.Errorf("%s holds a value from a state", path)
		}
	}
	if !named {
		t.Error("the search does not even find a state's name")
	}
}

func lockInfo(id string) string { return fmt.Sprintf(`{"ID": %q, "Who": "someone"}`, id) }

func TestStateBackend(t *testing.T) {
	t.Parallel()
	s := up(t)

	t.Run("a lock holds across gateways and restarts", func(t *testing.T) {
		const state = " /tfstate/a"
		g, other := s.gateway(t, "alice"), s.gateway(t, "bob")
		g.answers(404, "GET"+state, "")
		g.answers(200, "LOCK"+state, lockInfo("one"))
		g.signal(syscall.SIGKILL).wait()
		g = s.gateway(t, "alice")
		g.answers(200, "LOCK"+state, lockInfo("one"))
		other.answers(423, "LOCK"+state, lockInfo("two")).shows(`"ID":"one"`)
		other.answers(423, "POST"+state+"?ID=two", "x")
		other.answers(423, "POST"+state, "x")
		other.answers(423, "DELETE"+state, "")
		other.answers(400, "UNLOCK"+state, "{}")
		s.gateway(t, "carol").answers(403, "UNLOCK"+state, "")
		g.answers(400, "POST"+state+"?ID=one", "")
		g.answers(400, "POST"+state+"?ID=one", "v1", "Content-MD5: 1B2M2Y8AsgTpgAmY7PhCfg==")
		g.answers(200, "POST"+state+"?ID=one", "v1")
		other.answers(200, "POST"+state+"?ID=one", "v1")
		other.answers(200, "POST"+state+"?ID=one", "v2")
		if versions := s.bob.in(t).history("a"); len(versions) != 2 {
			t.Errorf("the versions are %v, want two", versions)
		}
		other.answers(200, "UNLOCK"+state, lockInfo("one"))
		g.answers(200, "UNLOCK"+state, lockInfo("one"))
		g.answers(409, "POST"+state+"?ID=one", "late")
		other.answers(200, "LOCK"+state, lockInfo("two"))
		g.answers(423, "UNLOCK"+state, lockInfo("one"))
		g.answers(423, "POST"+state+"?ID=one", "late")
		g.answers(200, "GET"+state, "").prints("v2")

		s.alice.in(t).put("a", "past the lock")
		other.answers(409, "POST"+state+"?ID=two", "v3").shows("changed past its lock")
		g.answers(200, "GET"+state, "").prints("past the lock")
		s.alice.in(t).ok("rm", "a.tflock")
		g.answers(200, "DELETE"+state, "")
		g.answers(404, "GET"+state, "")
	})

	t.Run("a lock outwaits the lease of a process that died", func(t *testing.T) {
		p := s.bob.in(t).start("lock", "dead.tflock", "--", "sh", "-c", "echo in; exec sleep 60")
		p.await(&p.stdout, "in")
		p.signal(syscall.SIGKILL)
		s.gateway(t, "alice").answers(200, "LOCK /tfstate/dead", lockInfo("one"))
	})

	t.Run("a holder's text cannot drive a terminal", func(t *testing.T) {
		g := s.gateway(t, "alice")
		g.answers(200, "LOCK /tfstate/text", `{"ID": "one", "Info": "a\u001b[2Jb"}`)
		g.answers(423, "LOCK /tfstate/text", lockInfo("two")).shows(`"Info":"a [2Jb"`)
	})

	t.Run("of rivals one wins", func(t *testing.T) {
		var rivals sync.WaitGroup
		var winners atomic.Int32
		gateways := []gateway{s.gateway(t, "alice"), s.gateway(t, "bob")}
		for i := range 8 {
			rivals.Go(func() {
				g := gateways[i%2]
				r, _ := http.NewRequestWithContext(t.Context(), "LOCK", g.url+"/tfstate/b", strings.NewReader(lockInfo(fmt.Sprint(i))))
				r.SetBasicAuth("any", g.token)
				response, err := http.DefaultClient.Do(r)
				if err != nil {
					t.Error(err)
					return
				}
				if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
					winners.Add(1)
				}
			})
		}
		if rivals.Wait(); winners.Load() != 1 {
			t.Errorf("%d got the lock", winners.Load())
		}
	})

	t.Run("a command's token opens only its state", func(t *testing.T) {
		p := s.alice.in(t).start("gateway", "--tfstate", "c", "--", "sh", "-c", `echo "${TF_HTTP_ADDRESS%/tfstate/c} $TF_HTTP_PASSWORD"; exec sleep 60`)
		p.await(&p.stdout, "\n")
		url, token, _ := strings.Cut(strings.TrimSpace(p.stdout.String()), " ")
		g := gateway{p, url, token}
		g.answers(200, "POST /tfstate/c", "v1")
		g.answers(403, "GET /tfstate/a", "")
		g.answers(404, "GET /v1/objects/c", "")
		p.signal(syscall.SIGTERM).wait().exits(143)
	})

	for _, megabytes := range []int64{1, 50, 300} {
		t.Run(fmt.Sprint(megabytes, " MB"), func(t *testing.T) {
			g, state := s.gateway(t, "alice"), fmt.Sprint(" /tfstate/large", megabytes)
			sent, got := sha256.New(), sha256.New()
			g.answers(200, "LOCK"+state, lockInfo("one"))
			g.stream(200, "POST"+state+"?ID=one", io.TeeReader(seeded(megabytes*1e6), sent), io.Discard)
			g.stream(200, "GET"+state, nil, got)
			if !bytes.Equal(got.Sum(nil), sent.Sum(nil)) {
				t.Error("the state came back changed")
			}
			if runtime.GOOS == "linux" {
				status := readFile(t, "/proc", fmt.Sprint(g.cmd.Process.Pid), "status")
				_, line, _ := strings.Cut(string(status), "VmHWM:")
				var peakKiB int
				_, err := fmt.Sscan(line, &peakKiB)
				if t.Logf("the gateway's memory peaked at %d MiB", peakKiB>>10); err != nil || peakKiB>>10 > 250 {
					t.Errorf("that is not streaming: %v", err)
				}
			}
		})
	}
}
