//go:build ops

package guarded_test

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTheUpstreamActsOnWhatWasAsked(t *testing.T) {
	p, random := startParsers(t), rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	// Most parts are plain, so that a request with one awkward part has a chance to be forwarded.
	mostly := func(plain string, odd ...string) string { return pick(plain, plain, pick(odd...)) }
	several := func(one func() string) (parts []string) {
		for range random.IntN(3) {
			parts = append(parts, one())
		}
		return parts
	}
	value := func() string {
		return pick("a", "a", "B") + mostly("", "+", "%2B", "%20", "%2F..%2Fc", "%252F", ";c", "%3Bc", "%00", "%3Fc", "%23",
			"%26zone=c", "%5C..%5Cc", ".", "%C3%A9", "%FF", "%", "/", "/../c", "/.", "%0A", "=")
	}
	parameter := func() string {
		return mostly(pick("page", "ttl"), "zone", "Zone", "z%6Fne", "zone[]", "[zone]", "zone]", "+zone", "zone%00x",
			"_method", ".method", "_METHOD", "x;zone", "zone.x", "") + "=" + value()
	}
	jsonValue := func() string {
		return mostly(`"a"`, `"B"`, `"\u0061"`, `7`, `7.0`, `-0`, `null`, `true`, `["c"]`, `{"zone": "c"}`, `"&zone=c&"`, `""`)
	}
	member := func() string {
		return mostly(pick(`"ttl"`, `"kind"`), `"zone"`, `"ZONE"`, `"z\u006fne"`, `"zone\u0000"`, `" zone"`, `"zone[]"`,
			`"_method"`, `"__proto__"`) + ": " + jsonValue()
	}

	const requests = 5000
	forwarded := 0
	for range requests {
		route, query, members := pick("path", "query", "body"), several(parameter), several(member)
		switch route {
		case "path":
			route += mostly("/", "//", "/./", "/c/../", "%2F") + value()
		case "query":
			query = append(query, "zone="+value())
		default:
			members = append(members, `"zone": `+jsonValue())
		}
		for _, list := range [][]string{query, members} {
			random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		}
		header, body := asJSON, "{"+strings.Join(members, ", ")+"}"+mostly("", " ", `{"zone": "c"}`, "&zone=c")
		if route != "body" && random.IntN(2) == 0 {
			header, body = asForm, strings.Join(several(parameter), "&")
		}
		header = mostly(header, "", asForm, asJSON, "Content-Type: text/plain", "Content-Type: text/json",
			"Content-Type: text/plain; a=application/x-www-form-urlencoded", asJSON+"\r\n"+asForm, asFile,
			header+"\r\nX-HTTP-Method: PUT", header+"\r\nX_Method_Override: PUT")
		if _, ok := p.post(t, route+"?"+strings.Join(query, "&"), header, body); ok {
			forwarded++
		}
	}
	if forwarded < requests/10 || forwarded > requests*9/10 {
		t.Errorf("%d of %d requests were forwarded, which shows little", forwarded, requests)
	}
}
