//go:build ops

package audit_test

import (
	"bytes"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestCommitsAndTheirAnswersGetLost(t *testing.T) {
	t.Parallel()
	settings := testbed.PostgreSQL(t)
	proxy := testbed.StartProxy(t, settings)
	g, _ := testbed.Start(t, proxy.Settings, trusted)
	l := newLedger(t, settings, g)

	// Both a change's transaction and the chain's are hit, before they commit and after.
	// One count for both would fall into step with them, and hit only commits.
	var commits, answers atomic.Int64
	proxy.Lose(func(answer bool, data []byte) bool {
		if answer {
			return (bytes.Contains(data, []byte("COMMIT\x00")) || bytes.Contains(data, []byte("COPY "))) && answers.Add(1)%7 == 0
		}
		return bytes.Contains(data, []byte("commit\x00")) && commits.Add(1)%11 == 0
	})
	var unconfirmed atomic.Int64
	together(4, func() {
		for range 60 {
			if l.change(g) != "ok" {
				unconfirmed.Add(1)
			}
		}
	})
	proxy.Mend()
	g.Stop(syscall.SIGTERM)

	results := l.balance(testbed.EnvFor(settings), "--log", write(t, g.Stdout.String()))
	failed := results[audit.ResultError]
	if results[audit.ResultSuccess]+failed+results[audit.ResultDenied] != 240 || failed == 0 ||
		int64(failed) >= unconfirmed.Load() {
		t.Errorf("240 calls, of which %d failed, have the events %v: want some lost commits, and some lost answers",
			unconfirmed.Load(), results)
	}
	if sequenced := strings.Count(g.Stdout.String(), `"seq":`); sequenced != 241 {
		t.Errorf("the log has %d lines with a sequence number, want 241", sequenced)
	}
}
