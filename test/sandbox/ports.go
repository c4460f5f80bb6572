package sandbox

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Below the ephemeral range, where an outgoing connection could take a port before its server binds it.
	firstPort = 20000
	portCount = 12000

	portAttempts = 100
)

type port int32

func (p port) String() string { return strconv.Itoa(int(p)) }

func (p port) address() string { return net.JoinHostPort(loopback, p.String()) }

// ports hands out free TCP ports. It holds the UDP port of the same number as a lock that other sandboxes
// respect, so a port stays ours while its server starts or restarts.
type ports struct {
	locks []io.Closer
}

func (p *ports) reserve(targets ...*port) error {
	for _, target := range targets {
		var err error
		for range portAttempts {
			*target = firstPort + rand.N[port](portCount)
			if err = p.lock(*target); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("finding a free port: %w", err)
		}
	}
	return nil
}

func (p *ports) lock(candidate port) error {
	ip := net.ParseIP(loopback)
	lock, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip, Port: int(candidate)})
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: int(candidate)})
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	p.locks = append(p.locks, lock)
	return listener.Close()
}

func (p *ports) release() error {
	var err error
	for _, lock := range p.locks {
		err = errors.Join(err, lock.Close())
	}
	p.locks = nil
	return err
}
