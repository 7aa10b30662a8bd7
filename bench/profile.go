package main

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"runtime"
	"runtime/pprof"
)

// profiles names the files to write. Each covers the whole run.
type profiles struct{ cpu, mutex, allocs string }

func (p *profiles) defineFlags() {
	flag.StringVar(&p.cpu, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.StringVar(&p.mutex, "mutexprofile", "", "write a profile of contended locks to this `file`")
	flag.StringVar(&p.allocs, "memprofile", "", "write a profile of allocations to this `file`")
}

func (p *profiles) during(run func() error) error {
	var cpu, mutex, allocs bytes.Buffer
	if p.cpu != "" {
		check(pprof.StartCPUProfile(&cpu))
	}
	if p.mutex != "" {
		runtime.SetMutexProfileFraction(1)
	}
	err := run()
	pprof.StopCPUProfile()
	check(pprof.Lookup("mutex").WriteTo(&mutex, 0))
	check(pprof.Lookup("allocs").WriteTo(&allocs, 0))
	for name, profile := range map[string]*bytes.Buffer{p.cpu: &cpu, p.mutex: &mutex, p.allocs: &allocs} {
		if name != "" {
			err = errors.Join(err, os.WriteFile(name, profile.Bytes(), 0o644))
		}
	}
	return err
}
