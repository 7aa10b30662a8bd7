package trace

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestJSONLines(t *testing.T) {
	const log = `{"msg":"started"}
{"at":1,"req":{"uri":"/a","tags":["x, y"]},"size":10}
 { "size": "20", "req": {"uri": "\/b"} }

{"req.uri":"/a","size":null}
{"req":{"uri":null}}
{"req":"none"}
`
	for _, input := range []string{log, "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n")} {
		for _, format := range []string{"", "json"} {
			wantRequests(t, Layout{Format: format, Key: "req.uri", Cost: "size"}, input, "/a=10|/b=20|/a=10|skipped 3")
		}
	}
	wantRequests(t, Layout{Key: "req.tags.0"}, log, "x, y|skipped 5")
	wantRequests(t, Layout{Key: "a.b.c.d"}, `{"a":{"x":1},"a.b":{"c.d":true}}`, "true")
	wantRequests(t, Layout{Key: "id"}, `{"id":"a","pad":"`+strings.Repeat("x", MaxLine/2)+`"}`, "a")

	for _, layout := range []Layout{{}, {Format: "json"}, {Key: "2"}, {Key: "uri"}, {Key: "req.tags.1"}, {Key: "at", Cost: "bytes"}} {
		wantRefusal(t, layout, log, `"at", "msg", "req", "req.tags.0", "req.uri", "size"`)
	}
	wantRefusal(t, Layout{Key: "req"}, log, `line 2 has several values in "req": name one of "req.tags.0", "req.uri"`)
	wantRefusal(t, Layout{Key: "at", Cost: "req.uri"}, log, `line 2 has the cost "/a"`)
	for _, line := range []string{`{"at":2,"req":{"ur`, `{"at":2}{"at":3}`, "[2]", "null", "panic: oops"} {
		wantRefusal(t, Layout{Key: "at"}, log+line, "line 8 is not one JSON object")
	}
	wantRefusal(t, Layout{Key: "2"}, "listening, on port 80\n"+log, "JSON")
}

func TestJSONKeysThatDifferStayApart(t *testing.T) {
	for _, pair := range [][2]string{
		{"9007199254740992", "9007199254740993"},
		{"\"caf\xe8\"", "\"caf\xe9\""},
		{`"\ud800"`, `"\ud801"`},
		{`"a\u0000"`, `"a"`},
	} {
		trace := Trace{Layout: Layout{Key: "k"}}
		err := trace.Read("input", strings.NewReader(fmt.Sprintf("{\"k\":%s}\n{\"k\":%s}", pair[0], pair[1])))
		if err != nil || len(trace.Keys) != 2 || strings.Contains(trace.Keys[0], "\x00") {
			t.Errorf("%q gives %q, %v", pair, trace.Keys, err)
		}
	}
}

func TestKeysInBracesAreNotJSON(t *testing.T) {
	wantRequests(t, Layout{}, "{user:1}:name\n{user:1}:age\n", "{user:1}:name|{user:1}:age")
	wantRequests(t, Layout{Key: "1"}, "a\t{\"n\":1}\nb\t{\"n\":2}\n", "a|b")
	wantRefusal(t, Layout{Key: "2"}, "{\"n\":1}\ta\n", "give its -format")
	wantRequests(t, Layout{Key: "2", Format: "tsv"}, "{\"n\":1}\ta\n", "a")
}

func TestFieldsLineSettlesNamesAndSeparator(t *testing.T) {
	for _, log := range []string{
		"#path\thttp\n#fields\tts\turi\tlen\n#types\ttime\tstring\tcount\n1.5\t/a\t7\n2.5\t/b\t8\n#close\t2024\n",
		"#Software: A Web Server 10.0\n#Fields: time uri len\n10:00 /a 7\n#Date: 2024-01-01 10:01\n#Fields: time uri len\n10:01 /b 8\n",
		"#Fields: agent uri len\nA;B,C|D /a 7\nA;B,C|D /b 8\n",
		"#Fields: agent uri len\nA B\t/a\t7\n\t/b\t8\n",
		"#Fields: agent uri len\n\"A B\" \"/a\" 7\n\"C /b 8\n",
		"#Fields: agent uri len\n\"A\t/a\t7\nB\"\t/b\t8\n",
		"#Fields:\tagent\turi\tlen\nA /a 7\nB /b 8\n",
		"#Fields: user agent,uri,len\nuser agent,uri,len\nA B,/a,7\n\"C,D\",/b,8\n",
		"\ufeff" + strings.Repeat("#Remark: a, \"b\r\n", 30) + "#FIELDS:agent uri len \r\nA /a 7 \r\n\r\nB /b 8",
	} {
		wantRequests(t, Layout{Key: "uri", Cost: "len"}, log, "/a=7|/b=8")
		wantRequests(t, Layout{Key: "2"}, log, "/a|/b")
		wantRefusal(t, Layout{}, log, `2="uri" 3="len"`)
		wantRefusal(t, Layout{Key: "url"}, log, `2="uri" 3="len"`)
	}
	const changing = "#Fields: time uri\n10:00 /a\n#Fields: time method uri\n10:02 GET /b\n"
	wantRequests(t, Layout{Key: "uri"}, changing, "/a|/b")
	wantRefusal(t, Layout{Key: "2"}, changing, "line 3 changes the fields")
	wantRequests(t, Layout{Key: "uri"}, "A title\n"+changing, "/a|/b|skipped 1")
	wantRefusal(t, Layout{Key: "uri"}, changing+"10:03 AM GET /c\n", "line 5 has 4 fields for 3 names")
	wantRequests(t, Layout{Key: "tag"}, "#tag,n\n#go,1\n", "#go")
	wantRequests(t, Layout{}, "#fields\n#fieldsofgold\n", "#fields|#fieldsofgold")
}

func TestUserAgentsDoNotChooseTheSeparator(t *testing.T) {
	const rows = "1 /a Reader+(one;+two)\n2 /b Reader+(one;+two,+three)\n"
	wantRequests(t, Layout{Key: "2"}, rows, "/a|/b")
	wantRequests(t, Layout{Key: "uri"}, "n uri agent\n"+rows, "/a|/b")
	wantRequests(t, Layout{Key: "2"}, "(1,a,x)\n(2,b,y)\n", "a|b")
}

func TestStrayQuotesSwallowNoRow(t *testing.T) {
	rng := testseed.Rand(t)
	for range 3000 {
		separator, rows, width := string(separators[rng.IntN(len(separators))]), 2+rng.IntN(4), 1+rng.IntN(4)
		var input string
		for range rows {
			fields := make([]string, width)
			for i := range fields {
				fields[i] = []string{`a`, `b`, `c`, `"a`, `a"`, `"a"b`, `"a":["b`, `a"]`}[rng.IntN(8)]
			}
			input += strings.Join(fields, separator) + "\n"
		}
		trace := Trace{Layout: Layout{Key: "1", Format: formatOf(rune(separator[0]))}}
		if err := trace.Read("input", strings.NewReader(input)); err == nil && len(trace.Requests) != rows {
			t.Fatalf("%q gives %q", input, spelled(&trace))
		}
	}
	wantRefusal(t, Layout{Key: "1", Format: "csv"}, "a,b,\"c\n"+strings.Repeat("d\n", MaxLine), "line 1 opens a quote")
	wantRefusal(t, Layout{}, "0,\"k\n"+linesOf(50, "%d,k%d"), "Use -key 2,")
}

func TestWhatACSVWriterWritesIsRead(t *testing.T) {
	rng := testseed.Rand(t)
	for range 1000 {
		var input strings.Builder
		var keys []string
		writer := csv.NewWriter(&input)
		for range 4 {
			row := make([]string, 3)
			for i := range row {
				for range 1 + rng.IntN(4) {
					row[i] += []string{"a", "b c", ",", `"`}[rng.IntN(4)]
				}
			}
			_ = writer.Write(row)
			keys = append(keys, row[1])
		}
		writer.Flush()
		wantRequests(t, Layout{Key: "2", Format: "csv"}, input.String(), strings.Join(keys, "|"))
	}
}

func TestLinesThatAQuoteJoinsAreCounted(t *testing.T) {
	trace := Trace{Layout: Layout{Key: "1"}}
	if err := trace.Read("input", strings.NewReader("a,1,x\nb,2,\"one\n\ntwo, three\"\nc,3,y\n")); err != nil || spelled(&trace) != "a|b|c" || trace.Joined != 2 {
		t.Errorf("%q, with %d joined lines: %v", spelled(&trace), trace.Joined, err)
	}
	wantRequests(t, Layout{Key: "id"}, "Title\n\"time\n(s)\",id\n1,a\n2,b\n", "a|b")
}

func FuzzRead(f *testing.F) {
	f.Add("Title\n# n id\n1 \"a b\" 2\n", "id", "3")
	f.Add("n,id\n\"1\n2\",a\n", "2", "")
	f.Add("#Fields: n id\n1\ta\n", "id", "n")
	f.Add(`{"a":{"b":["c\u0000"]},"n":1}`, "a.b.0", "n")
	f.Add("1;a\n2;a\n3;b\n4;b\n", "", "")
	f.Fuzz(func(t *testing.T, input, key, cost string) {
		trace := Trace{Layout: Layout{Key: key, Cost: cost}}
		if err := trace.Read("input", strings.NewReader(input)); err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("an error of several lines: %q", err)
		} else if err == nil && (len(trace.Requests) == 0 || strings.Contains(spelled(&trace), "\x00")) {
			t.Errorf("no request, or a key with a NUL: %q", spelled(&trace))
		}
	})
}

// follow changes the layout as the first advice in an error says: it takes each
// flag with its value, and for a list of fields, the number beside the wanted one.
func follow(layout Layout, advice, wanted string) Layout {
	advice, _, _ = strings.Cut(advice, ", or -key 0")
	if match := regexp.MustCompile(`(\d+)="` + wanted + `"`).FindStringSubmatch(advice); match != nil {
		layout.Key = match[1]
	}
	if match := regexp.MustCompile(`-key (\d+)`).FindStringSubmatch(advice); match != nil {
		layout.Key = match[1]
	}
	if match := regexp.MustCompile(`-format (\w+)`).FindStringSubmatch(advice); match != nil {
		layout.Format = match[1]
	}
	if strings.Contains(advice, "without -key") {
		layout.Key = ""
	}
	return layout
}

func TestAdviceWorksWhenFollowed(t *testing.T) {
	for _, tc := range []struct {
		key, header, row string // the keys are k0 to k6
		wanted           string
	}{
		{"", "n,op,id\n", "%d,get,k%d", "id"},
		{"", "Requests\nn,op,id\n", "%d,get,k%d", "id"},
		{"", "", "%d,k%d,a;b", "k0"},
		{"", "", "\t%d\tk%d", "k0"},
		{"", "#Fields: n id agent\n", "%d k%d a;b", "id"},
		{"", "", `h - - [1/Aug:%d +0] "GET k%d HTTP/1.0" 200 1`, ""},
		{"7", "", `h - - [1/Aug:%d +0] "GET k%d HTTP/1.0" 200 1`, ""},
		{"2", "", "%d,k%d,a;b", ""},
		{"url", "#Fields: n id\n", "%d\tk%d", "id"},
		{"url", "# n id size\n", "%d k%d 5", "id"},
		{"url", "Requests\n", "n%d,k%d", "k0"},
		{"url", "n" + strings.Repeat(",x", 30) + ",id\n", "%d" + strings.Repeat(",y", 30) + ",k%d", "id"},
		{"id", "n id tags\n", "%d k%d a;b", ""},
		{"id", "time id\n", "1 %d k%d", "k0"},
		{"id", "#Fields: time id\n", "1 %d k%d", "k0"},
	} {
		input := tc.header + linesOf(50, tc.row)
		refused := Trace{Layout: Layout{Key: tc.key}}
		advice := fmt.Sprint(refused.Read("input", strings.NewReader(input)))
		trace := Trace{Layout: follow(refused.Layout, advice, tc.wanted)}
		err := trace.Read("input", strings.NewReader(input))
		if got := spelled(&trace); trace.Layout == refused.Layout || err != nil || !strings.Contains(got, "k0|k1|k2|k3|k4|k5|k6|k0") {
			t.Errorf("%+v: after %q, %+v gives %.60q, %v", tc, advice, trace.Layout, got, err)
		}
	}
}
