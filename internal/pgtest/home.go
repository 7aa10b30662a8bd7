package pgtest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// PostgreSQL and PgBouncer refuse to run as root.
const unprivileged = "nobody"

func isRoot() bool { return os.Geteuid() == 0 }

// A home is the temporary directory in which a server runs.
type home string

func newHome() (home, error) {
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return "", err
	}
	return home(dir), giveAway(dir)
}

func giveAway(path string) error {
	if !isRoot() {
		return nil
	}
	return exec.Command("chown", unprivileged, path).Run()
}

func (h home) write(name string, lines ...string) error {
	path := filepath.Join(string(h), name)
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		return err
	}
	return giveAway(path)
}

func (h home) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	if isRoot() {
		cmd = exec.Command("runuser", append([]string{"-u", unprivileged, "--", program}, args...)...)
	}
	cmd.Dir = string(h)
	return cmd
}

// stopOnExit sees to it that the server and its files do not outlive a process
// that panics or is killed: a shell waits for the end of a pipe from it.
func (h home) stopOnExit(pgCtl string) (unwatch func(), err error) {
	const script = `trap '' HUP INT TERM; read -r unwatched || { "$0" stop --pgdata=data --mode=immediate; rm -r "$1"; }`
	shell := h.command("sh", "-c", script, pgCtl, string(h))
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_, _ = io.WriteString(pipe, "\n")
		_ = shell.Wait()
	}, shell.Start()
}

func (h home) log() []byte {
	log, _ := os.ReadFile(filepath.Join(string(h), "log"))
	return log
}

func (h home) remove() error { return os.RemoveAll(string(h)) }

// find looks for a program on PATH, and then where Debian keeps it.
func find(program, debianDirs string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	found, _ := filepath.Glob(filepath.Join(debianDirs, program))
	if len(found) == 0 {
		return "", fmt.Errorf("%s was %w", program, ErrNotInstalled)
	}
	return found[len(found)-1], nil
}

// freePort picks from below the ports that systems hand out by themselves. Any
// connection could take one of those while the server is down.
func freePort() (port string, err error) {
	const first, count, attempts = 10_000, 22_000, 100
	for range attempts {
		port = strconv.Itoa(first + rand.IntN(count))
		var listener net.Listener
		if listener, err = net.Listen("tcp", loopback+":"+port); err == nil {
			return port, listener.Close()
		}
	}
	return "", err
}
