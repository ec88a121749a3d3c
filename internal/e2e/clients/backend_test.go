package clients_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect/v2"

	gatehouse "github.com/gatehouse/gatehouse/clients/go"
	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func (p provider) backend() *gatehouse.Client {
	return gatehouse.New(p.URL, gatehouse.Options{ServiceToken: testbed.ServiceToken})
}

func TestABackendHasItsUsersReach(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, database db.Settings) {
		ctx, p := t.Context(), startProvider(t, database, nil)
		alice, bob, itself := p.backend().OnBehalfOf("alice"), p.backend().OnBehalfOf("bob"), p.backend().AsBackend()
		var bobs string
		for _, client := range []*gatehouse.Client{alice, p.signIn(t, "alice"), bob} {
			submitted, err := client.SubmitDeployment(ctx, site("Hello"))
			testbed.Check(t, err)
			bobs = submitted.GetDeployment().GetId()
			testbed.Check(t, errorOf(client.CreateContact(ctx,
				&pb.CreateContactRequest{Details: &pb.ContactDetails{Name: "A", Email: "a@example.com"}})))
		}
		for client, want := range map[*gatehouse.Client]int{
			alice: 2, p.signIn(t, "bob"): 1, itself: 3,
			p.signIn(t, testbed.Admin): 3,
		} {
			if got := [3]int{
				len(collect(t, client.Deployments(ctx, &pb.ListDeploymentsRequest{PageSize: 1}))),
				len(collect(t, client.Builds(ctx, &pb.ListBuildsRequest{PageSize: 1}))),
				len(collect(t, client.Contacts(ctx, &pb.ListContactsRequest{PageSize: 1}))),
			}; got != [3]int{want, want, want} {
				t.Errorf("deployments, builds and contacts: %v, want %d of each", got, want)
			}
		}
		if modules := collect(t, alice.Modules(ctx, nil)); len(modules) != 1 {
			t.Errorf("the modules are %v", modules)
		}

		person := &pb.CreatePersonRequest{Handle: "alice", Email: "alice@example.com"}
		expectCode(t, errorOf(p.signIn(t, "alice").CreatePerson(ctx, person)), connect.CodePermissionDenied)
		created, err := alice.CreatePerson(ctx, person)
		testbed.Check(t, err)
		profile := &pb.GetProfileRequest{PersonId: created.GetPerson().GetId()}
		testbed.Check(t, errorOf(p.signIn(t, "alice").GetProfile(ctx, profile)))
		expectCode(t, errorOf(bob.GetProfile(ctx, profile)), connect.CodePermissionDenied)

		expectCode(t, errorOf(alice.GetDeployment(ctx, &pb.GetDeploymentRequest{DeploymentId: bobs})), connect.CodePermissionDenied)
		expectCode(t, errorOf(alice.GetDeployment(ctx, &pb.GetDeploymentRequest{DeploymentId: profile.GetPersonId()})),
			connect.CodePermissionDenied)
		expectCode(t, errorOf(alice.GetDeployment(ctx, &pb.GetDeploymentRequest{DeploymentId: "blog"})),
			connect.CodeInvalidArgument)
		for _, nobody := range []*gatehouse.Client{
			p.backend(),
			gatehouse.New(p.URL, gatehouse.Options{ServiceToken: "wrong"}).AsBackend(),
		} {
			var failures []error
			for _, err := range nobody.Deployments(ctx, nil) {
				failures = append(failures, err)
			}
			expectCode(t, errors.Join(failures...), connect.CodeUnauthenticated)
		}

		testbed.Eventually(t, "the backend's events", func() bool {
			own := collect(t, bob.DeploymentEvents(ctx, &pb.ListDeploymentEventsRequest{DeploymentId: bobs}))
			all := collect(t, itself.MatchingEvents(ctx, &pb.SearchAuditEventsRequest{DeploymentId: bobs, PageSize: 1}))
			// The build's end and Bob's submit may be chained in either order. Only the search also has Alice's denial.
			slices.SortFunc(own, func(a, b *pb.AuditEvent) int { return strings.Compare(a.GetAction(), b.GetAction()) })
			return len(own) == 2 && len(all) == 3 && own[0].GetAction() == "build_finished" &&
				own[1].GetActor()+own[1].GetIssuer()+own[1].GetOrigin() == "bob"+testbed.Issuer+"service"
		})
	})
}

func TestABackendSetsOnlyItsUsersEmail(t *testing.T) {
	t.Parallel()
	p := startProvider(t, testbed.SQLite(t), nil)
	expectOnlyTheBackendSetsAnEmail(t, p.signIn(t, "alice"), p.backend())
}

func expectOnlyTheBackendSetsAnEmail(t *testing.T, aliceHerself, backend *gatehouse.Client) {
	t.Helper()
	ctx, alice, bob := t.Context(), backend.OnBehalfOf("alice"), backend.OnBehalfOf("bob")
	created, err := alice.CreatePerson(ctx, &pb.CreatePersonRequest{Handle: "alice", Email: "alice@example.com"})
	testbed.Check(t, err)
	update := &pb.UpdateProfileRequest{PersonId: created.GetPerson().GetId(), Email: new("new@example.com")}
	expectCode(t, errorOf(aliceHerself.UpdateProfile(ctx, update)), connect.CodePermissionDenied)
	expectCode(t, errorOf(bob.UpdateProfile(ctx, update)), connect.CodePermissionDenied)
	testbed.Check(t, errorOf(alice.UpdateProfile(ctx, update)))
}

func TestWithoutKeysTokensAreUnavailable(t *testing.T) {
	t.Parallel()
	keys := testbed.StartKeyServer(t)
	keys.Reply(http.NotFound)
	p := provider{testbed.Serve(t, testbed.EnvFor(testbed.SQLite(t)).With(keys.Env())), keys}
	list := &pb.ListDeploymentsRequest{}
	expectCode(t, errorOf(p.signIn(t, "alice").ListDeployments(t.Context(), list)), connect.CodeUnavailable)
	testbed.Check(t, errorOf(p.backend().OnBehalfOf("alice").ListDeployments(t.Context(), list)))
	keys.Publish(keys.Key.JWK(t))
	testbed.Check(t, errorOf(p.signIn(t, "alice").ListDeployments(t.Context(), list)))
}

func TestServeRefusesNoCallbackAndTwo(t *testing.T) {
	t.Parallel()
	for message, env := range map[string]testbed.Env{
		"nobody decides": nil, "only one of": testbed.StartKeyServer(t).Env().With(testbed.StartPanel(t).Env()),
	} {
		if got := testbed.Run(t, env.With(testbed.Env{"GATEHOUSE_LISTEN": "127.0.0.1:0"}), "serve"); got.Status != 2 ||
			!strings.Contains(got.Stderr, message) {
			t.Errorf("got %+v, want %q", got, message)
		}
	}
}

func TestAMigration(t *testing.T) {
	t.Parallel()
	ctx, from, to := t.Context(), startProvider(t, testbed.SQLite(t), nil), startProvider(t, testbed.SQLite(t), nil)
	leaving, arriving := from.signIn(t, "alice"), to.backend().OnBehalfOf("alice")
	submitted, err := leaving.SubmitDeployment(ctx, site("Moved"))
	testbed.Check(t, err)
	testbed.Check(t, leaving.WaitForBuild(ctx, submitted.GetBuild().GetId(), nil))
	exported, err := leaving.ExportMigration(ctx, &pb.ExportMigrationRequest{DeploymentId: submitted.GetDeployment().GetId()})
	testbed.Check(t, err)

	imported, err := arriving.Import(ctx, &pb.ImportMigrationRequest{ImportId: "move", Bundle: exported.GetBundle()})
	testbed.Check(t, err)
	testbed.Check(t, to.signIn(t, "alice").WaitForBuild(ctx, imported.GetBuild().GetId(), nil))
	expectPage(t, to.Env["GATEHOUSE_SITES_URL"]+"/"+imported.GetDeployment().GetId()+"/", http.StatusOK, "Moved")
	expectCode(t, errorOf(arriving.Import(ctx, &pb.ImportMigrationRequest{ImportId: "junk", Bundle: []byte("junk")})),
		connect.CodeInvalidArgument)
}

// A follower is a client's transport that goes to whichever server is current.
type follower chan string

func (f follower) RoundTrip(request *http.Request) (*http.Response, error) {
	url := <-f
	f <- url
	request = request.Clone(request.Context())
	request.URL.Host = strings.TrimPrefix(url, "http://")
	return transport.RoundTrip(request)
}

func TestALogResumesOnAnotherReplica(t *testing.T) {
	t.Parallel()
	env, goOn := waitingModule(t)
	ctx, builder := t.Context(), startProvider(t, testbed.PostgreSQL(t), env)
	watched := testbed.Serve(t, builder.Env.With(testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "0"}))
	current := make(follower, 1)
	current <- watched.URL
	alice := gatehouse.New(watched.URL,
		gatehouse.Options{HTTPClient: &http.Client{Transport: current}}).WithToken(builder.keys.Key.Token(t, "alice"))
	submitted, err := builder.signIn(t, "alice").SubmitDeployment(ctx,
		&pb.SubmitDeploymentRequest{Name: "slow", Module: "waiting"})
	testbed.Check(t, err)

	var log strings.Builder
	for message, err := range alice.FollowBuild(ctx, &pb.WatchBuildRequest{BuildId: submitted.GetBuild().GetId()}) {
		testbed.Check(t, err)
		if log.WriteString(message.GetLog()); message.GetLog() == "one\n" {
			watched.Stop(syscall.SIGKILL)
			<-current
			current <- builder.URL
			testbed.Check(t, os.WriteFile(goOn, nil, 0o600))
		}
	}
	if log.String() != "one\ntwo\n" {
		t.Errorf("the log is %q", log.String())
	}
}

func TestACanceledBuildIsAnError(t *testing.T) {
	t.Parallel()
	env, _ := waitingModule(t)
	ctx, alice := t.Context(), startProvider(t, testbed.SQLite(t), env).signIn(t, "alice")
	submitted, err := alice.SubmitDeployment(ctx, &pb.SubmitDeploymentRequest{Name: "slow", Module: "waiting"})
	testbed.Check(t, err)
	testbed.Check(t, errorOf(alice.CancelBuild(ctx, &pb.CancelBuildRequest{BuildId: submitted.GetBuild().GetId()})))
	err = alice.WaitForBuild(ctx, submitted.GetBuild().GetId(), io.Discard)
	if failure, ok := errors.AsType[*gatehouse.BuildError](err); !ok ||
		failure.Build.GetState() != pb.BuildState_BUILD_STATE_CANCELED {
		t.Errorf("got %v", err)
	}
}
