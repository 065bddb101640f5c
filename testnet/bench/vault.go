package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

// vaultQuiet turns off what would ask a cloud metadata address, or HashiCorp.
var vaultQuiet = []string{"SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true", "AWS_EC2_METADATA_DISABLED=true", "CHECKPOINT_DISABLE=1"}

func vaultPort(i int) int { return 18200 + 10*i }

const vaultConfig = `api_addr = "https://127.0.0.1:%[1]d"
cluster_addr = "https://127.0.0.1:%[2]d"
disable_mlock = true
log_level = "warn"
listener "tcp" {
  address = "127.0.0.1:%[1]d"
  cluster_address = "127.0.0.1:%[2]d"
  tls_cert_file = %[3]q
  tls_key_file = %[4]q
}
storage "raft" {
  path = "."
  node_id = "n%[1]d"
  performance_multiplier = 1
  raft_wal = "true"
}
`

// vaultSession keeps a connection open for each caller. It talks to the first node, which founded the cluster and so is active.
type vaultSession struct {
	transport *http.Transport
	token     string
	value     string
}

func (c *cluster) vaultSession(callers int) (*vaultSession, error) {
	config, err := c.tls()
	if err != nil {
		return nil, err
	}
	config.Certificates = nil // the token authenticates
	return &vaultSession{
		transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: callers, DisableCompression: true},
		token:     c.token, value: strings.Repeat("v", *size),
	}, nil
}

func (s *vaultSession) call(ctx context.Context, node int, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, loopback(vaultPort(node))+"/v1/"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Vault-Token", s.token)
	return exchange(s.transport, request)
}

// startVault founds a cluster with a file audit, and leaves a token that may only use the secrets.
func (c *cluster) startVault(ctx context.Context) error {
	for i := range members {
		config := c.path(fmt.Sprint(i, ".hcl"))
		err := os.WriteFile(config, fmt.Appendf(nil, vaultConfig, vaultPort(i), vaultPort(i)+1, c.path("cert.pem"), c.path("key.pem")), 0o600)
		if err = errors.Join(err, c.start(i, vaultQuiet, *vaultBin, "server", "-config", config)); err != nil {
			return err
		}
	}
	s, err := c.vaultSession(1)
	if err != nil {
		return err
	}
	defer s.transport.CloseIdleConnections()
	authority, err := os.ReadFile(c.path("cert.pem"))
	var told struct {
		Keys []string
		Root string `json:"root_token"`
		Auth struct {
			Token string `json:"client_token"`
		}
		Data struct{ Voters []string }
	}
	step := func(node int, method, path, format string, args ...any) {
		if err == nil {
			err = eventually(ctx, 200*time.Millisecond, func(ctx context.Context) error {
				answer, err := s.call(ctx, node, method, path, fmt.Sprintf(format, args...))
				if err == nil && len(answer) > 0 {
					err = json.Unmarshal(answer, &told)
				}
				if err == nil && strings.HasSuffix(path, "state") && len(told.Data.Voters) < members {
					err = errors.New("not every node votes")
				}
				return err
			})
		}
	}
	if step(0, "PUT", "sys/init", `{"secret_shares": 1, "secret_threshold": 1}`); err != nil {
		return err
	}
	s.token = told.Root
	for i := range members {
		if i > 0 {
			step(0, "GET", "sys/health", "")
			step(i, "POST", "sys/storage/raft/join", `{"leader_api_addr": %q, "leader_ca_cert": %q}`, loopback(vaultPort(0)), authority)
		}
		step(i, "PUT", "sys/unseal", `{"key": %q}`, told.Keys[0])
	}
	step(0, "GET", "sys/storage/raft/autopilot/state", "")
	step(0, "PUT", "sys/audit/file", `{"type": "file", "options": {"file_path": "audit.log"}}`)
	step(0, "POST", "sys/mounts/kv", `{"type": "kv", "options": {"version": "2"}}`)
	step(0, "PUT", "sys/policies/acl/app", `{"policy": %q}`, `path "kv/data/*" { capabilities = ["create", "update", "read"] }`)
	step(0, "POST", "auth/token/create", `{"policies": ["app"]}`)
	c.token = told.Auth.Token
	for n := range names {
		step(0, "POST", fmt.Sprint("kv/data/", n), "%s", s.secret())
	}
	return err
}

func (s *vaultSession) secret() string { return `{"data": {"v": "` + s.value + `"}}` }

type vaultStep func(s *vaultSession, ctx context.Context, name int) error

func onVault(callers int, do vaultStep) peerRun {
	return func(ctx context.Context, c *cluster, m *meter) ([]float64, error) {
		s, err := c.vaultSession(callers)
		if err != nil {
			return nil, err
		}
		defer s.transport.CloseIdleConnections()
		if _, err := s.call(ctx, 0, "GET", "sys/health", ""); err != nil {
			return nil, fmt.Errorf("the first node is no longer active: %w", err)
		}
		return m.measure(ctx, callers, func(ctx context.Context, caller, i int) error { return do(s, ctx, spread(callers, caller, i)) })
	}
}

func (s *vaultSession) read(ctx context.Context, name int) error {
	answer, err := s.call(ctx, 0, "GET", fmt.Sprint("kv/data/", name), "")
	if err == nil && !bytes.Contains(answer, []byte(`"v":"`+s.value+`"`)) {
		return errOtherBytes
	}
	return err
}

func (s *vaultSession) write(ctx context.Context, name int) error {
	_, err := s.call(ctx, 0, "POST", fmt.Sprint("kv/data/", name), s.secret())
	return err
}

func vaultCommand(ctx context.Context, c *cluster, m *meter) ([]float64, error) {
	return onVault(1, func(s *vaultSession, ctx context.Context, name int) error {
		cmd := exec.CommandContext(ctx, *vaultBin, "kv", "get", "-mount=kv", "-field=v", fmt.Sprint(name))
		cmd.Env = append([]string{"HOME=" + c.dir, fmt.Sprint("GOGC=", peerCollection), "VAULT_ADDR=" + loopback(vaultPort(0)), "VAULT_CACERT=" + c.path("cert.pem"), "VAULT_TOKEN=" + c.token}, vaultQuiet...)
		out, err := cmd.Output()
		if err == nil && string(out) != s.value {
			return errOtherBytes
		}
		return err
	})(ctx, c, m)
}
