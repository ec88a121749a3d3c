package verify

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"connectrpc.com/connect/v2"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/audit/linefile"
	"github.com/gatehouse/gatehouse/internal/chore"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/durable"
)

// The monitor's files in its data folder.
const (
	// MonitorHeadsFile has a head for each walk, as HeadsFile has for each verification.
	MonitorHeadsFile = "monitor-heads.jsonl"
	// PositionFile has one head, which names the last event that was reported. It is evidence too.
	PositionFile = "monitor-position.json"
)

// pageTimeout bounds one call.
const pageTimeout = 30 * time.Second

// A Monitor follows a chain through the public API, and reports each event once it is verified.
//
// Each run walks the whole chain, since an event that was verified may have changed since, and then
// follows the head. It walks the whole chain again after a pruning, and every Recheck. Patience is how
// long it bears with a server that is away, or with events that stay unsigned or without their quorum.
type Monitor struct {
	Verifier
	ReadChain func(context.Context, *pb.ReadChainRequest) (*pb.ReadChainResponse, error)
	Events    io.Writer // gets a line of JSON for each. After a crash, some may come again.
	Once      bool      // end at the head
	Poll      time.Duration
	Recheck   time.Duration

	position Report
	hopeful  time.Time // when things last moved
	// restarted is when a walk first had to begin again, unless one has since reached a head that is vouched for.
	restarted time.Time
}

// Run returns a report once it has found problems, with Once when it is at the head, and otherwise when ctx
// ends. Whatever keeps it from verifying is an error, and never a problem.
func (m *Monitor) Run(ctx context.Context) (Report, error) { return m.run(ctx, nil) }

// Accept accepts what one walk finds as a known loss, and then is Run.
func (m *Monitor) Accept(ctx context.Context, reason string) (Report, error) {
	return m.run(ctx, &reason)
}

func (m *Monitor) run(ctx context.Context, accept *string) (Report, error) {
	folder, err := m.openFolder(ctx)
	if err != nil {
		return Report{}, err
	}
	defer folder.Close()
	// Closing would not unlock it while a child that is being started still has a copy of the descriptor.
	defer syscall.Flock(int(folder.Fd()), syscall.LOCK_UN) //nolint:errcheck // closing follows
	for m.restarted = (time.Time{}); ; m.restarted = cmp.Or(m.restarted, time.Now()) {
		report, again, err := m.walkWhole(ctx, accept != nil)
		if (again || errors.Is(err, errOvertaken)) && !m.restarted.IsZero() && time.Since(m.restarted) > m.Patience {
			return report, fmt.Errorf("after %s, the server's prunings still let no walk reach a signed head", m.Patience)
		}
		if errors.Is(err, errOvertaken) {
			chore.Sleep(ctx, m.Poll)
			continue
		}
		if err == nil && accept != nil {
			err, accept, again = m.acceptLoss(report, *accept), nil, true
		}
		if err != nil || !again {
			return report, err
		}
	}
}

// openFolder locks the data folder until the result is closed, and reads the position.
func (m *Monitor) openFolder(ctx context.Context) (*os.File, error) {
	m.HeadsFile, m.position = filepath.Join(m.DataDir, MonitorHeadsFile), Report{}
	if err := linefile.Append(m.HeadsFile, nil); err != nil {
		return nil, fmt.Errorf("the data folder can't keep evidence: %w", err)
	}
	folder, err := os.Open(m.DataDir)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another monitor is using %s", m.DataDir), folder.Close())
	}
	if err := m.readFolder(context.WithoutCancel(ctx)); err != nil {
		return nil, errors.Join(fmt.Errorf("the data folder is damaged, which says nothing about the trail. Put a "+
			"copy of it back, or begin with an empty one, which forgets what was seen: %w", err), folder.Close())
	}
	return folder, nil
}

func (m *Monitor) readFolder(ctx context.Context) error {
	var last Report
	keepLast := func(file io.Reader) error {
		last = Report{}
		return readHeads(ctx, file, true, func(head Report) error { last = head; return nil })
	}
	if err := linefile.ReadOwn(m.HeadsFile, keepLast); err != nil {
		return err
	}
	path := filepath.Join(m.DataDir, PositionFile)
	if err := linefile.Read(path, keepLast); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || last.VerifiedAt == 0 {
		return cmp.Or(err, fmt.Errorf("%s is empty", path))
	}
	m.position = last
	return nil
}

// walkWhole walks from the start of the chain, and then follows the head until it is time to walk again.
func (m *Monitor) walkWhole(ctx context.Context, accepting bool) (_ Report, again bool, err error) {
	session, err := m.Open(context.WithoutCancel(ctx)) // an end of ctx is no failure, and the walk sees to it
	if err != nil {
		return Report{}, false, err
	}
	defer session.Close()
	if m.position.Hash != (audit.Hash{}) {
		if err := session.addHead(m.position); err != nil {
			return Report{}, false, err
		}
	}
	f := &following{Monitor: m, source: &apiSource{Session: session, reported: m.position.Seq}, goal: -1}
	defer f.dropAhead()
	m.hopeful = time.Now()
	again, err = f.follow(ctx, accepting)
	if ctx.Err() != nil && !m.Once {
		err = nil
	}
	if !f.keyChecked {
		return Report{}, false, err
	}
	report := f.source.walk.finalReport()
	if f.goal < 0 && len(report.Problems) == 0 {
		return Report{}, false, err
	}
	// Only a walk that has been to the head has judged all that its report says.
	if f.goal >= 0 && !accepting && report.Key != "" {
		err = errors.Join(err, m.Record(report))
	}
	return report, again, err
}

func (m *Monitor) acceptLoss(report Report, reason string) error {
	accepted, err := m.Verifier.Accept(report, reason)
	if err != nil || m.position.Seq == 0 || slices.Contains(report.confirmed, m.position.Seq) {
		return err
	}
	// Other events now have sequence numbers that were reported. This position has no hash, so it is no evidence.
	loss := accepted.Accepted[len(accepted.Accepted)-1]
	return m.savePosition(Report{Seq: min(m.position.Seq, loss.After)})
}

func (m *Monitor) savePosition(position Report) error {
	position.VerifiedAt, position.Problems = db.Now(), []Problem{}
	m.position = position
	return durable.WriteFile(filepath.Join(m.DataDir, PositionFile), append(checksummed(position), '\n'), 0o600)
}

// A following is one walk of a Monitor.
type following struct {
	*Monitor
	source      *apiSource
	goal        int64 // the head when the walk first reached it, or -1
	recheckAt   time.Time
	keyChecked  bool
	recordedKey string
	lastAnchor  int64
	ahead       *fetch
}

func (f *following) follow(ctx context.Context, accepting bool) (again bool, err error) {
	for {
		page, err := f.nextPage(ctx)
		if err != nil {
			return false, err
		}
		from := f.source.after
		verified, err := f.source.take(page)
		if err != nil {
			return false, err
		}
		w := f.source.walk
		if err := f.checkKey(w); err != nil {
			f.keyChecked = false
			return false, err
		}
		f.keyChecked = true
		atHead, err := f.source.reachHead(page)
		if atHead && f.goal < 0 {
			f.goal, f.recheckAt = w.last.Seq, time.Now().Add(f.Recheck)
		}
		if err != nil || atHead && (w.hasProblems() || accepting) {
			return false, err
		}
		if err := f.report(verified); err != nil {
			return false, err
		}

		if atHead && f.source.vouchedFor {
			f.restarted = time.Time{}
		}
		waiting, moved := f.source.waiting, !atHead && f.source.after > from
		settled := atHead && f.source.vouchedFor && (len(waiting) == 0 || f.Once && waiting[0].Seq > f.goal)
		if settled || moved || len(verified) > 0 {
			f.hopeful = time.Now()
		}
		switch anchor := page.GetAnchor().GetSeq(); {
		case moved:
			continue
		case settled && f.Once:
			return false, nil
		case time.Since(f.hopeful) > f.Patience:
			return false, f.stalled()
		case atHead && !f.Once && (anchor != w.Anchor && anchor == f.lastAnchor || time.Now().After(f.recheckAt)):
			return true, nil // a pruning has ended, or the time has come
		default:
			f.lastAnchor = anchor
		}
		if atHead && !f.Once && w.Key != f.recordedKey { // the first time, and after a rotation
			if f.recordedKey, err = w.Key, f.Record(w.finalReport()); err != nil {
				return false, err
			}
			slog.Info("following the trail", "head", w.last.Seq, "key", w.Key)
		}
		chore.Sleep(ctx, f.Poll)
	}
}

// checkKey tells a mistake from a change of key: only a key that has verified this trail can have been replaced.
func (f *following) checkKey(w *walk) error {
	known := f.source.previous.Key
	switch {
	case w.signer == nil:
	case f.Key == nil && known == "" && (f.Policy == nil || len(f.Policy.Logs) == 0):
		return errors.New("give --key, which the operator gets from `gatehouse audit key`")
	case w.Key != w.signer.String() && w.Key != known && w.Key != f.recordedKey:
		return fmt.Errorf("the key is not this server's, which signs with %s. "+
			"Check the URL, and ask the operator for the key", w.signer)
	case known != "" && nameOf(known) != nameOf(w.Key):
		return fmt.Errorf("%s has the evidence of another installation: give each its own data folder", f.DataDir)
	}
	return nil
}

// report writes the events before it notes their position, so that a crash loses none.
func (f *following) report(verified []walked) error {
	if len(verified) == 0 || verified[len(verified)-1].Seq <= f.position.Seq {
		return nil
	}
	lines, unreported := bufio.NewWriterSize(f.Events, 64<<10), 0
	for _, e := range verified {
		if e.line != nil {
			_, _ = lines.Write(append(e.line, '\n')) // Flush has the error
		} else if e.Seq > f.position.Seq {
			unreported++
		}
	}
	if err := lines.Flush(); err != nil {
		return err
	}
	if unreported > 0 && f.source.reported > 0 {
		slog.Warn("events were pruned or changed before they could be reported", "events", unreported)
	}
	last := verified[len(verified)-1]
	return f.savePosition(Report{Seq: last.Seq, Hash: last.Hash, Time: last.Time, Checkpoint: f.source.walk.Checkpoint})
}

func (f *following) stalled() error {
	cause := "the server has not signed the latest events"
	if f.wantsQuorum() && f.source.walk.signer != nil {
		cause = "no quorum has cosigned the latest events: witnesses are away, or refuse the tree"
	}
	return fmt.Errorf("after %s, %s", f.Patience, cause)
}

// A fetch is a call of ReadChain.
type fetch struct {
	after  int64
	cancel context.CancelFunc
	done   chan struct{}
	page   *pb.ReadChainResponse
	err    error
}

func (f *following) startFetch(ctx context.Context, after int64) *fetch {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	call := &fetch{after: after, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(call.done)
		defer cancel()
		call.page, call.err = f.ReadChain(ctx, &pb.ReadChainRequest{AfterSeq: after, Cosigned: f.wantsQuorum()})
	}()
	return call
}

// dropAhead ends the call for a page that is no longer wanted. So no two calls overlap, and none outlives its walk.
func (f *following) dropAhead() {
	if f.ahead != nil {
		f.ahead.cancel()
		<-f.ahead.done
		f.ahead = nil
	}
}

// nextPage outlasts an outage within the patience. It asks for the page after too, which the server then
// reads while this one is checked.
func (f *following) nextPage(ctx context.Context) (*pb.ReadChainResponse, error) {
	for warned := false; ; warned = true {
		call := f.ahead
		if call == nil || call.after != f.source.after {
			f.dropAhead()
			call = f.startFetch(ctx, f.source.after)
		}
		f.ahead = nil
		if <-call.done; call.err == nil {
			if !call.page.GetAtHead() {
				f.ahead = f.startFetch(ctx, call.page.GetLastSeq())
			}
			return call.page, nil
		}
		if slices.Contains(refusals, connect.CodeOf(call.err)) || time.Since(f.hopeful) > f.Patience || ctx.Err() != nil {
			return nil, call.err
		}
		if !warned {
			slog.Warn("the server doesn't answer", "error", call.err, "patience", f.Patience.String())
		}
		chore.Sleep(ctx, f.Poll)
	}
}

// refusals are the answers that waiting doesn't mend.
var refusals = []connect.Code{
	connect.CodeUnauthenticated, connect.CodePermissionDenied, connect.CodeUnimplemented, connect.CodeNotFound,
	connect.CodeInvalidArgument,
}
