package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// system names what is measured.
type system string

const (
	quorate system = "quorate"
	etcd    system = "etcd"
	vault   system = "vault"
	ageFile system = "age"
)

const (
	members = 3
	// peerCollection is the GOGC at which the peers do best. This program, which is every system's
	// client, has it too. Quorate's own processes keep their default.
	peerCollection = 400
)

// peers holds the clusters that have been started.
type peers map[system]*cluster

// measure adds the peer's figures to a row.
func (p peers) measure(ctx context.Context, w workload, row *result) error {
	if p[w.peer] == nil {
		p[w.peer] = &cluster{dir: filepath.Join(*inside, string(w.peer)), collection: peerCollection}
		start := map[system]func(*cluster, context.Context) error{etcd: (*cluster).startEtcd, vault: (*cluster).startVault}[w.peer]
		if err := errors.Join(os.Mkdir(p[w.peer].dir, 0o700), p[w.peer].certify(), start(p[w.peer], ctx)); err != nil {
			return fmt.Errorf("start %s: %w", w.peer, err)
		}
	}
	m := &meter{unit: w.unit}
	figures, err := w.theirs(ctx, p[w.peer], m)
	if err != nil {
		return fmt.Errorf("%s: %w", w.peer, err)
	}
	row.compare(w.peer, summarize(figures, m.p99), w.target)
	return nil
}

func (p peers) stop() {
	for _, c := range p {
		for i := range c.servers {
			c.kill(i)
		}
	}
}

// peerRun is a workload on a peer.
type peerRun func(context.Context, *cluster, *meter) ([]float64, error)

// cluster is the servers of one peer.
type cluster struct {
	dir        string
	servers    [members]*exec.Cmd
	token      string // for Vault
	collection int    // the GOGC of the servers that start next
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func loopback(port int) string { return fmt.Sprint("https://127.0.0.1:", port) }

// start runs a server in a folder of its own, with no more of our environment than it is given.
func (c *cluster) start(i int, env []string, program string, args ...string) error {
	dir := c.path(strconv.Itoa(i))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(env, "HOME="+c.dir, fmt.Sprint("GOGC=", c.collection))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err = cmd.Start(); err == nil {
		c.servers[i] = cmd
	}
	return errors.Join(err, log.Close())
}

func (c *cluster) kill(i int) {
	if cmd := c.servers[i]; cmd != nil {
		_ = cmd.Process.Signal(syscall.SIGKILL) // it may be dead already
		_ = cmd.Wait()
		c.servers[i] = nil
	}
}

// certify makes the one certificate that is the authority, every server's and the client's.
func (c *cluster) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(err, keyErr,
		os.WriteFile(c.path("cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(c.path("key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

func (c *cluster) tls() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(c.path("cert.pem"), c.path("key.pem"))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	config.RootCAs.AddCert(pair.Leaf)
	return config, nil
}
