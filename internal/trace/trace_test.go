package trace

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

// spelled returns the requests as "key" or "key=cost", and the number skipped.
func spelled(t *Trace) string {
	var requests []string
	for i, id := range t.Requests {
		request := t.Keys[id]
		if t.Layout.Cost != "" {
			request += fmt.Sprint("=", t.Cost(i))
		}
		requests = append(requests, request)
	}
	if t.Skipped > 0 {
		requests = append(requests, fmt.Sprint("skipped ", t.Skipped))
	}
	return strings.Join(requests, "|")
}

func wantRequests(t *testing.T, layout Layout, input, want string) {
	t.Helper()
	trace := Trace{Layout: layout}
	if err := trace.Read("input", iotest.OneByteReader(strings.NewReader(input))); err != nil || spelled(&trace) != want {
		t.Errorf("%+v of %.200q gives %.200q, %v; want %q", layout, input, spelled(&trace), err, want)
	}
}

func wantRefusal(t *testing.T, layout Layout, input, cause string) {
	t.Helper()
	trace := Trace{Layout: layout}
	if err := trace.Read("input", strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%+v of %.100q: error %q does not say %q", layout, input, err, cause)
	}
}

func TestFormsOfOneTableGiveOneTrace(t *testing.T) {
	for _, input := range []string{
		"time,id,bytes\n1,a,10\n2,b,20\n3,a,10\n",
		"\ufeffTime,ID,Bytes\r\n1,a,10\r\n\r\n2,b,20\r\n,,\r\n3,a,10",
		"time,id,bytes\r1,a,10\r2,b,20\r3,a,10\r",
		"time\tid\tbytes\n\ta\t10\n2\tb\t20\n3\ta\t10\n",
		"time;id;bytes\n1,5;a;10\n2,5;b;20\n3,5;a;10\n",
		"time|id|bytes\n1|a|10\n2|b|20\n3|a|10\n",
		"  time   id bytes\n  1  a  10 \n \"2, or so\" b 20\n3 \"a\" 10\n",
		"# time id bytes\n1 a 10\n2 b 20\n3 a 10\n",
		"#,id,bytes\n1,a,10\n2,b,20\n3,a,10\n",
		"time, id , bytes\n1 Jan 10:00, a, 10.0\n1 Jan 10:01, b, 2.0E+01\n1 Jan 10:02, a,\n",
		`"time","id","bytes"` + "\n\"1,\"\"x\"\"\",\"a\",\"10\"\n\"two\nlines\",b,20\n3\",a,10\n",
		"Requests by day\n\ntime,id,bytes\n1,a,10\n2,b,20\n3,a,10\n",
		"sep=,\ntime,id,bytes,\n1,a,10,\n2,b,20,\n3,a,10,\n",
	} {
		for _, layout := range []Layout{{Key: "2", Cost: "3"}, {Key: "id", Cost: "bytes"}, {Key: "2", Cost: "bytes"}} {
			wantRequests(t, layout, input, "a=10|b=20|a=10")
		}
		wantRequests(t, Layout{Key: "2"}, input, "a|b|a")
	}
}

func TestTables(t *testing.T) {
	wantRequests(t, Layout{Key: "2"}, "1,a\n2,\n3,b\n", "a|b|skipped 1")
	wantRequests(t, Layout{Key: "2"}, "time,id\n(s),\n1,a\n2,b\n", "a|b")
	wantRequests(t, Layout{Key: "2"}, "get a\nget b\n", "a|b")
	wantRequests(t, Layout{Key: "id"}, "id\na\nid\nb\n", "a|b")
	wantRequests(t, Layout{Key: "1"}, "\"a,b\",1\n\"a \"\"b\"\"\",2\n", `a,b|a "b"`)
	wantRequests(t, Layout{Key: "2", Format: "space"}, "1 a,b\n2 c,d\n", "a,b|c,d")
	wantRequests(t, Layout{Key: "0"}, "1,a\n2,b\n3,a\n4,b\n", "1,a|2,b|3,a|4,b")
	wantRequests(t, Layout{Key: "1", Cost: "2"}, "a 0\nb -\na 7\na 5\n", "a=7|b=1|a=7|a=5")

	wantRefusal(t, Layout{Key: "url"}, "time,id\n1,a\n", `no field is named "url": give a number, or a name from 1="time" 2="id"`)
	wantRefusal(t, Layout{Key: "id", Cost: "size"}, "time,id\n1,a\n", `no field is named "size"`)
	wantRefusal(t, Layout{Key: "2"}, "1,a\n\n2,b\n3\n", "line 4 has no field 2")
	wantRefusal(t, Layout{Key: "1"}, "1,a\n2,\"b\n3,c\n", "line 2 opens a quote")
	wantRefusal(t, Layout{Key: "id"}, "time,id\n", "empty")
	wantRefusal(t, Layout{Key: "1"}, "a,1\nb\x00,2\n", "line 2 is not text")
	for _, cost := range []string{"1.5", "1.000", "-3", `"1,000"`, "2kB", "NaN", "inf", "9999999999999"} {
		wantRefusal(t, Layout{Key: "1", Cost: "2"}, "1,1\n2,"+cost+"\n", "line 2 has the cost")
	}
}

func TestColumnsAreNeverShiftedSilently(t *testing.T) {
	wantRequests(t, Layout{Key: "uri"}, "#Version: 1.0\n#Fields: time uri status\n10:00 /a 200\n", "/a")
	wantRequests(t, Layout{Key: "key"}, "# key size\n0 a 10\n", "a")
	wantRefusal(t, Layout{Key: "key"}, "key,size\n1,a,10\n", "3 fields for 2 names")
	wantRefusal(t, Layout{Key: "key"}, "time key\n2024-01-01 10:00 a\n", "3 fields for 2 names")
	wantRefusal(t, Layout{Key: "key"}, "request time key size\n10:00 a 5\n", "3 fields for 4 names")

	wantRefusal(t, Layout{Key: "2"}, "0,a,X11; Linux\n", "-format csv or -format semicolon")
	wantRefusal(t, Layout{Key: "2"}, "0 user|1 5\n", "-format pipe or -format space")
	wantRequests(t, Layout{Key: "2", Format: "semicolon"}, "0,5;a\n", "a")
	wantRefusal(t, Layout{Key: "7"}, `h - - [01/Aug/1995:00:00:00 -0400] "GET /a HTTP/1.0" 200 5`, "use -format combined")

	wantRequests(t, Layout{Key: "2"}, "en \"A\"_B 1\nen \"C\" 1\n", `"A"_B|C`)
	wantRequests(t, Layout{Key: "2"}, "1\t\"a b\" c\t1\n2\t\"d\" \t1\n", `"a b" c|d`)
	wantRefusal(t, Layout{Key: "2"}, "en \"A 1 0\nen B\" 1 0\n", "opens a quote")
	wantRequests(t, Layout{Key: "1", Cost: "2"}, "key,size\na,-\na,5\nb,-\n", "a=5|a=5|b=1")
}

func TestQuotesInAFieldOfSeveralLinesMakeNoRow(t *testing.T) {
	wantRequests(t, Layout{Key: "key"}, "key,note,n\na,\"one\n\"\"two\"\" more\nthree\",1\n\"b\"c,12\",1\n\"d\"e,x,1\n", `a|"b"c|"d"e`)
}

func TestFlagsThatMakeNoSenseAreNamed(t *testing.T) {
	for layout, cause := range map[Layout]string{
		{Format: "yaml"}:                  Formats,
		{Format: "csv"}:                   "-key must say",
		{Cost: "2"}:                       "-key must say",
		{Key: "0", Cost: "2"}:             "leave out -cost",
		{Key: "-1"}:                       "count from 1",
		{Key: "1", Cost: "0"}:             "count from 1",
		{Format: "redis", Key: "2"}:       "leave out -key",
		{Format: "arc", Cost: "bytes"}:    "leave out -cost",
		{Format: "common", Cost: "price"}: "only -cost bytes",
	} {
		wantRefusal(t, layout, "a\n", cause)
	}
}

func TestAccessLog(t *testing.T) {
	const log = `192.0.2.1 - - [01/Aug/1995:00:00:01 -0400] "GET /a?q=1 HTTP/1.0" 304 -
2001:db8::1 - a user [01/Aug/1995:00:00:02 -0400] "GET /a?q=1 HTTP/2.0" 200 50 "http://example.com/" "Agent (like \"this\", 1)"
example.com:80 192.0.2.1 - - [01/Aug/1995:00:00:03 -0400] "HEAD /b\" 200 \\ HTTP/1.1" 404 7 "-" "-" 0.003
192.0.2.1 - - [01/Aug/1995:00:00:04 -0400] "GET /no version" unescaped" 200 9
192.0.2.1 - - [01/Aug/1995:00:00:05 -0400] "POST /a?q=1 HTTP/1.1" 200 2
192.0.2.1 - - [01/Aug/1995:00:00:06 -0400] "-" 408 -
192.0.2.1 - - [01/Aug/1995:00:00:07 -0400] "" 400 0 "-" "-"
`
	wantRequests(t, Layout{Format: "combined", Cost: "bytes"}, log, `/a?q=1=50|/a?q=1=50|/b\" 200 \\=7|/no version" unescaped=9|skipped 3`)
	wantRefusal(t, Layout{Format: "common"}, log+`192.0.2.1 - - [01/Aug/1995:00:00:08 -0400] "GET /cut`, "line 8 is not from an access log")
	wantRefusal(t, Layout{Format: "common"}, `h - - [t] "PUT / HTTP/1.1" 200 1`, "none of its 1 records reads a key")
}

func TestRedisMonitor(t *testing.T) {
	monitor := `OK
1700000000.000001 [0 127.0.0.1:5000] "GET" "a"
1700000000.000002 [0 127.0.0.1:5000] "set" "a" "` + strings.Repeat("v", 2*MaxLine) + `"
+1700000000.000003 [0 [::1]:5000] "mget" "a" "b \" \"c\\" ""
1700000000.000004 [2 lua] "hget" "a" "field"
1700000000.000005 [0 unix:/run/redis.sock] "ping"
`
	wantRequests(t, Layout{Format: "redis"}, monitor, `0 a|0 a|0 b \" \"c\\|0 |2 a|skipped 2`)
	for _, line := range []string{"a", `1.5 [0 lua] "get" "cut`, `1.5 [0 lua] "get" key`, `h - - [1/Aug] "GET /"`} {
		wantRefusal(t, Layout{Format: "redis"}, line, "line 1 is not from MONITOR")
	}
}

func TestARC(t *testing.T) {
	wantRequests(t, Layout{Format: "arc"}, "10 3 0 0\n11 1 0 1\n", "10|11|12|11")
	for _, line := range []string{"1 2 0", "1 -2 0 0", "1 2 0 0 x", "1 4000000000 0 0"} {
		wantRefusal(t, Layout{Format: "arc"}, line, "line 1 is not an ARC range")
	}
}

func TestOracleGeneral(t *testing.T) {
	type record struct {
		Time uint32
		ID   uint64
		Size uint32
		Next int64
	}
	data, _ := binary.Append(nil, binary.LittleEndian, []record{{1, 1 << 63, 10, 3}, {1, 7, 0, -1}, {2, 1 << 63, 20, 1<<63 - 1}})
	layout := Layout{Format: "oracleGeneral", Cost: "bytes"}
	wantRequests(t, layout, string(data), "9223372036854775808=10|9223372036854775808=20|skipped 1")
	wantRefusal(t, layout, string(data[:50]), "at record 3")
	wantRefusal(t, layout, strings.Repeat("text\n", 24), "record 1 is not oracleGeneral")
	wantRefusal(t, Layout{}, string(data), "use -format oracleGeneral")
}

// linesOf formats each number below n, with its remainder by 7.
func linesOf(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i, i%7)
	}
	return text.String()
}

func TestRecordsAreNotTakenForKeys(t *testing.T) {
	for input, advice := range map[string]string{
		"time,op,id\n" + linesOf(50, "%d,get,k%d"):                     `fields are 1="time" 2="op" 3="id". Use -key 3,`,
		linesOf(50, `h - - [1/Aug:%d +0] "GET /%d HTTP/1.0" 200 1`):    "Use -format combined",
		"OK\n" + linesOf(50, `1700000000.%06d [0 lua] "get" "k%d"`):    "Use -format redis",
		linesOf(50, "%[2]d 1 0 %[1]d"):                                 "Use -format arc",
		"1 a\n1 b\n2 a\n2 b\n3 a\n3 b\n4 a\n4 b\n5 a\n5 b\n6 a\n6 b\n": "Use -key 2,",
	} {
		wantRefusal(t, Layout{}, input, advice)
	}
}

func TestLogWithACoarseClockIsNotTakenForKeys(t *testing.T) {
	var log strings.Builder
	for i := range 200 {
		fmt.Fprintf(&log, "%d,k%d,get\n", i/20, i%7)
	}
	wantRefusal(t, Layout{}, log.String(), "field 1 looks like a time, which never comes back as field 2 does")
	wantRefusal(t, Layout{}, "time,key,op\n"+log.String(), "Use -key 2,")
}

func TestLargeLogIsRefusedBeforeItsEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("reads a million lines")
	}
	wantRefusal(t, Layout{}, linesOf(1<<20+1, "%d %d")+"\x00", "Use -key 2")
}

func TestKeysWithSeparatorsAreStillKeys(t *testing.T) {
	for _, input := range []string{
		linesOf(50, "%d-%d"),
		linesOf(50, "user %d-%d"),
		strings.Repeat(linesOf(50, "%d,%d"), 2),
		"New York\nNew Delhi\nSan Jose\n",
	} {
		wantRequests(t, Layout{}, input, strings.ReplaceAll(strings.TrimSpace(input), "\n", "|"))
	}
}

func TestBinaryInputIsNamed(t *testing.T) {
	for input, cause := range map[string]string{
		"\x1f\x8b\x08\x00":     "ends in .gz",
		"\x28\xb5\x2f\xfd\x00": "ends in .zst",
		"BZh91AY&SY":           "bzip2",
		"\xfd7zXZ\x00":         "xz",
		"PK\x03\x04":           "spreadsheet",
		strings.Repeat("\x00", 257) + "ustar\x00": "tar",
		"a\x00\n\x00b\x00":                        "NUL byte",
	} {
		wantRefusal(t, Layout{}, input, cause)
	}
}

func TestZstd(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	whole := encoder.EncodeAll([]byte("a\nb\na\n"), nil)
	for content, want := range map[string]string{
		string(whole):                         "a|b|a",
		string(whole[:len(whole)-2]):          "damaged",
		"plain text":                          "damaged",
		"":                                    "empty",
		string(encoder.EncodeAll(whole, nil)): "decompresses to is zstd",
	} {
		path := filepath.Join(t.TempDir(), "keys.ZST")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		var trace Trace
		if err := trace.ReadFile(path); !strings.Contains(fmt.Sprint(spelled(&trace), err), want) {
			t.Errorf("%q gives %q, %v; want %s", content, spelled(&trace), err, want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, tc := range map[string]struct {
		layout Layout
		line   string
	}{
		"keys":       {Layout{Key: "0"}, "key:%d:%d"},
		"csv":        {Layout{Key: "2", Cost: "3"}, "1700000000,key:%d,10%d"},
		"JSON lines": {Layout{Key: "req.uri", Cost: "size"}, `{"time":1700000000,"req":{"method":"GET","uri":"/%d"},"size":10%d}`},
		"access log": {Layout{Format: "common"}, `192.0.2.1 - - [01/Aug/1995:00:00:01 -0400] "GET /%d HTTP/1.0" 200 10%d`},
	} {
		input := strings.Repeat(linesOf(10_000, tc.line), 10)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				trace := Trace{Layout: tc.layout}
				if err := trace.Read("input", strings.NewReader(input)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
