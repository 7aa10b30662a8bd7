package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// closingQuote returns the place of the first quote in text that no backslash
// escapes, or -1.
func closingQuote(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return -1
}

// readAccessLog takes the target of each GET and HEAD in a web server's log.
func readAccessLog(t *Trace, r io.Reader) error {
	return eachLine(r, MaxLine, func(line string) error {
		request, size, err := parseAccessLine(line)
		if err != nil {
			return err
		}
		method, target, _ := strings.Cut(request, " ")
		if version := strings.LastIndex(target, " HTTP/"); version >= 0 {
			target = target[:version]
		}
		if method != "GET" && method != "HEAD" || target == "" {
			t.Skipped++
			return nil
		}
		return t.add(target, size)
	})
}

// parseAccessLine reads the Common Log Format of Apache's mod_log_config, and
// ignores what the combined format and others add after it:
//
//	host ident user [time] "request" status bytes
//
// Old servers did not escape quotes, so only one before a status ends the request.
func parseAccessLine(line string) (request string, size int64, err error) {
	_, rest, _ := strings.Cut(line, `] "`)
	for end := 0; ; end++ {
		next := closingQuote(rest[end:])
		if next < 0 {
			return "", 0, fmt.Errorf(`is not from an access log: want host ident user [time] "request" status bytes, not %s`, excerpt(line))
		}
		end += next
		status, after, _ := strings.Cut(strings.TrimPrefix(rest[end:], `" `), " ")
		if len(status) == 3 && startsWithDigit(status) {
			bytes, _, _ := strings.Cut(after, " ")
			size, err = parseCost(bytes)
			return rest[:end], size, err
		}
	}
}

// Redis commands that read their first argument, and those that read all of them.
var (
	redisReadsOne = strings.Fields(`get getex getdel getrange getbit strlen json.get
		hget hmget hgetall hgetex hexists hkeys hvals hlen lrange lindex llen
		smembers sismember smismember srandmember scard xrange xrevrange
		zrange zrevrange zrangebyscore zrevrangebyscore zrangebylex zscore zmscore zrank zrevrank zcard zcount`)
	redisReadsAll = strings.Fields("mget exists sinter sunion sdiff pfcount")
)

// readRedisMonitor takes the keys that commands read. A write is no request:
// most follow a miss, and would be counted as hits.
func readRedisMonitor(t *Trace, r io.Reader) error {
	const maxLine = 1 << 29 // a write shows its whole value
	return eachLine(r, maxLine, func(line string) error {
		if line = strings.TrimPrefix(line, "+"); line == "OK" {
			return nil
		}
		db, command, keys, err := parseMonitorLine(line)
		switch {
		case err != nil:
			return err
		case len(keys) > 0 && slices.Contains(redisReadsOne, command):
			keys = keys[:1]
		case !slices.Contains(redisReadsAll, command):
			t.Skipped++
			return nil
		}
		for _, key := range keys {
			if err := t.add(db+" "+key, 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// parseMonitorLine reads a line of Redis's MONITOR. Arguments keep their escapes,
// since a key is always written the same way.
//
//	time [db client] "command" "argument" ...
func parseMonitorLine(line string) (db, command string, args []string, err error) {
	origin, rest, more := strings.Cut(line, `] "`)
	time, origin, _ := strings.Cut(origin, " [")
	db, _, _ = strings.Cut(origin, " ")
	for more {
		end := closingQuote(rest)
		if end < 0 {
			break
		}
		args = append(args, rest[:end])
		rest, more = strings.CutPrefix(rest[end+1:], ` "`)
	}
	if _, err := strconv.ParseFloat(time, 64); err != nil || !startsWithDigit(db) || len(args) == 0 || more || rest != "" {
		return "", "", nil, fmt.Errorf(`is not from MONITOR: want time [db client] "command" "argument"..., not %s`, excerpt(line))
	}
	return db, strings.ToLower(args[0]), args[1:], nil
}

// readARC takes each block of each range as a request.
func readARC(t *Trace, r io.Reader) error {
	return eachLine(r, MaxLine, func(line string) error {
		first, blocks, err := parseARCLine(line)
		for i := uint64(0); i < blocks && err == nil; i++ {
			err = t.add(strconv.FormatUint(first+i, 10), 0)
		}
		return err
	})
}

// parseARCLine reads a line of the traces of Megiddo and Modha's ARC paper:
//
//	first-block blocks ignored request-number
func parseARCLine(line string) (first, blocks uint64, err error) {
	// Half a gigabyte in one request: more means that this is some other file.
	const maxBlocks = 1 << 20
	fields := strings.Fields(line)
	var numbers []uint64
	for _, field := range fields {
		if n, err := strconv.ParseUint(field, 10, 63); err == nil {
			numbers = append(numbers, n)
		}
	}
	if len(fields) != 4 || len(numbers) != 4 || numbers[1] > maxBlocks {
		return 0, 0, fmt.Errorf("is not an ARC range: want a first block, at most %d blocks and two more numbers, not %s", maxBlocks, excerpt(line))
	}
	return numbers[0], numbers[1], nil
}

// An oracleRecord is one request in libCacheSim's oracleGeneral format. Its
// numbers are little-endian:
//
//	| time (4 bytes) | id (8) | size (4) | number of the id's next request, or -1 (8) |
type oracleRecord [24]byte

func (r *oracleRecord) time() uint32 { return binary.LittleEndian.Uint32(r[:]) }
func (r *oracleRecord) id() uint64   { return binary.LittleEndian.Uint64(r[4:]) }
func (r *oracleRecord) size() uint32 { return binary.LittleEndian.Uint32(r[12:]) }

// plausible is all that tells these records from other data: the format has no header.
func (r *oracleRecord) plausible() bool {
	next := int64(binary.LittleEndian.Uint64(r[16:]))
	return next >= -1 && next < 1<<40 || next == math.MaxInt64
}

func looksLikeOracleGeneral(start []byte) bool {
	sized, time := false, uint32(0)
	for part := range slices.Chunk(start, len(oracleRecord{})) {
		if len(part) == len(oracleRecord{}) {
			record := oracleRecord(part)
			if !record.plausible() || record.time() < time {
				return false
			}
			sized, time = sized || record.size() > 0, record.time()
		}
	}
	return sized
}

func readOracleGeneral(t *Trace, r io.Reader) error {
	var record oracleRecord
	for number := int64(1); ; number++ {
		switch _, err := io.ReadFull(r, record[:]); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("cut short, damaged or not oracleGeneral, at record %d of %d bytes: %w", number, len(record), err)
		case !record.plausible():
			return fmt.Errorf("record %d is not oracleGeneral: its last field is no request's number", number)
		case record.size() == 0: // libCacheSim skips these too
			t.Skipped++
		default:
			if err := t.add(strconv.FormatUint(record.id(), 10), int64(record.size())); err != nil {
				return fmt.Errorf("record %d %w", number, err)
			}
		}
	}
}
