package node

import (
	"errors"
	"io/fs"
	"os"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/home"
	"github.com/quorate/quorate/node/metrics"
)

// monitor serves the metrics, and leaves their address in the node's folder.
func (n *Node) monitor() (err error) {
	path := n.path("metrics")
	if n.config.Metrics == "" || n.config.Metrics == metrics.Off {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	n.metrics, err = metrics.Serve(n.config.Metrics, func() (access.Health, bool) {
		if service := n.service.Load(); service != nil {
			return service.Health(), true
		}
		return access.Health{}, false
	})
	if err != nil {
		return err
	}
	n.config.Log.Info("serving metrics", "url", "http://"+n.metrics.Address+"/metrics")
	if err := home.WriteFile(path, []byte(n.metrics.Address+"\n")); err != nil {
		n.config.Log.Warn("the address of the metrics was not saved", "error", err) // a full disk must not keep the node down
	}
	return nil
}
