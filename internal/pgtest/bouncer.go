package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"time"
)

// A Bouncer is a PgBouncer that pools transactions, for the role postgres.
type Bouncer struct {
	Addr string

	home    home
	process *exec.Cmd
}

// Bouncer starts a PgBouncer in front of c, with any further lines for its
// configuration. Add "&default_query_exec_mode=exec" to a DSN that leads to it,
// since an older one knows no prepared statements.
func (c *Cluster) Bouncer(settings ...string) (_ *Bouncer, err error) {
	program, err := find("pgbouncer", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	b := new(Bouncer)
	if b.home, err = newHome(); err != nil {
		return nil, err
	}
	if err := b.start(program, c.Addr, settings); err != nil {
		return nil, errors.Join(fmt.Errorf("pgbouncer: %w\n%s", err, b.home.log()), b.Close())
	}
	return b, nil
}

func (b *Bouncer) start(program, server string, settings []string) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	b.Addr = loopback + ":" + port
	_, serverPort, _ := net.SplitHostPort(server)
	err = errors.Join(b.home.write("users", `"postgres" "`+Password+`"`), b.home.write("pgbouncer.ini", append([]string{
		"[databases]", "* = host=" + loopback + " port=" + serverPort,
		"[pgbouncer]", "listen_addr=" + loopback, "listen_port=" + port, "unix_socket_dir=",
		"auth_type=plain", "auth_file=users", "pool_mode=transaction", "logfile=log",
	}, settings...)...))
	if err != nil {
		return err
	}
	// Not through runuser, so that Close ends PgBouncer itself.
	process := exec.Command(program, "pgbouncer.ini")
	process.Dir = string(b.home)
	if isRoot() {
		process.Args = append(process.Args, "--user="+unprivileged)
	}
	if err := process.Start(); err != nil {
		return err
	}
	b.process = process
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", b.Addr)
		if err == nil {
			return conn.Close()
		}
		if time.Since(began) > 30*time.Second {
			return err
		}
	}
}

// Close stops the PgBouncer and removes its files.
func (b *Bouncer) Close() (err error) {
	if b.process != nil {
		err = b.process.Process.Kill()
		_ = b.process.Wait() // it reports the kill
	}
	return errors.Join(err, b.home.remove())
}
