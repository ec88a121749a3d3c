package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/protobuf/types/known/structpb"

	gatehouse "github.com/gatehouse/gatehouse/clients/go"
	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/clients/panel"
	"github.com/gatehouse/gatehouse/internal/server"
)

// demoCommand runs four servers on loopback: the API, the reference panel with its callback, a web server
// for the sites that get deployed, and a service to guard. Anyone can sign in as an admin, so it keeps to
// its own folder.
type demoCommand struct {
	DataDir string `env:"GATEHOUSE_DATA_DIR" default:"./gatehouse-data" help:"A folder for the demo alone."`
	Modules string `env:"GATEHOUSE_MODULES" placeholder:"DIR" help:"Your own modules, to try beside the built-in one."`
	Port    uint16 `default:"8080" help:"The API's port. The panel and the sites take the next two. 0 is any."`
	Output
}

const (
	// demoIssuer is not the panel's URL, because its port may change and identities must not.
	demoIssuer   = "https://panel.example"
	demoAuditLog = "audit.log"
	// demoVariables is there only while the demo answers, so a script can wait for it.
	demoVariables = "demo.env"
)

func (c *demoCommand) Run(ctx context.Context) error {
	// Only trouble may interrupt the instructions.
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	origins, isNew, err := listenForDemo(c.DataDir, int(c.Port))
	if err != nil {
		return err
	}
	variables := filepath.Join(c.DataDir, demoVariables)
	_ = os.Remove(variables) // a demo that was killed has left it
	defer os.Remove(variables)
	settings, err := c.settings(origins)
	if err != nil {
		return err
	}
	dns, err := listenAs("127.0.0.1", 0)
	if err != nil {
		return err
	}
	dnsKey := rand.Text()
	defer dns.serve(newDemoDNS(dnsKey)).Close()
	if settings.Guarded.APIs, err = describeDemoDNS(c.DataDir, dns.url, dnsKey); err != nil {
		return err
	}
	auditLog, err := os.OpenFile(filepath.Join(c.DataDir, demoAuditLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer auditLog.Close()
	api, err := server.Open(ctx, settings, auditLog)
	if err != nil {
		return err
	}

	frontEnd := panel.New(panel.Config{
		URL: origins.panel.url, API: origins.api.url.String(), Issuer: demoIssuer, Users: demoUsers,
		CallbackSecret: settings.Callback.CallbackSecret, TokenLifetime: 5 * time.Minute, ZoneOwners: demoZoneOwners,
	})
	// These two outlast the API, whose last calls still need the callback.
	defer origins.panel.serve(frontEnd).Close()
	defer origins.sites.serve(publishedSites(c.webRoot())).Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- api.Serve(ctx, origins.api.listener) }()

	backend := gatehouse.New(origins.api.url.String(), gatehouse.Options{ServiceToken: settings.Gate.ServiceTokens[0]})
	if isNew { // a restart must not bring back someone who has been erased
		err = seedPeople(ctx, backend)
	}
	tour := newTour(origins, frontEnd, c.DataDir)
	if err == nil {
		err = os.WriteFile(variables, []byte(tour.variables()), 0o600)
	}
	if err == nil {
		err = c.print(tour, tour.String())
	}
	if err != nil {
		stop()
	}
	return errors.Join(err, <-served)
}

func (c *demoCommand) webRoot() string { return filepath.Join(c.DataDir, "sites") }

// settings start from the defaults of `serve`, and not from its variables: those may name a real
// database or bucket, which a sign-in without a password must never reach.
func (c *demoCommand) settings(origins demoOrigins) (server.Settings, error) {
	var s server.Settings
	withoutVariables := kong.PostBuild(func(parser *kong.Kong) error {
		for _, flag := range parser.Model.Flags {
			flag.Envs, flag.Tag.Envs = nil, nil
		}
		return nil
	})
	if err := kong.ApplyDefaults(&s, withoutVariables, kong.PostBuild(expandLongHelp)); err != nil {
		return s, fmt.Errorf("default settings: %w", err)
	}
	s.Database.DataDir = c.DataDir
	s.AllowedOrigins = []string{origins.panel.url.String()}
	s.Callback.CallbackURL = "http://" + origins.panel.listener.Addr().String() + panel.CallbackPath
	s.Callback.CallbackSecret = rand.Text()
	s.Callback.CallbackTimeout = 10 * time.Second // only a busy machine can delay this one
	s.Gate.ServiceTokens = []string{rand.Text()}
	s.Deployments.Modules = c.Modules
	s.Deployments.WebRoot, s.Deployments.SitesURL = c.webRoot(), origins.sites.url.String()
	return s, nil
}

// demoMark is the file that marks a data folder as the demo's. It holds the port of the demo's sites.
const demoMark = "demo.json"

type demoOrigins struct{ api, panel, sites demoOrigin }

// A demoOrigin is a listener, and the URL by which browsers reach it.
type demoOrigin struct {
	listener net.Listener
	url      *url.URL
}

func (o demoOrigin) port() int { return o.listener.Addr().(*net.TCPAddr).Port }

func (o demoOrigin) serve(handler http.Handler) *http.Server {
	s := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second}
	go s.Serve(o.listener) //nolint:errcheck // it ends with Close
	return s
}

// listenForDemo takes three ports, and claims the data folder.
func listenForDemo(dataDir string, first int) (origins demoOrigins, isNew bool, err error) {
	var ports [3]int
	if first != 0 {
		ports = [3]int{first, first + 1, first + 2}
	}
	// Deployments keep their address, so the sites return to the port that they had.
	mark, markPath := struct{ SitesPort int }{ports[2]}, filepath.Join(dataDir, demoMark)
	saved, err := os.ReadFile(markPath)
	isNew = errors.Is(err, fs.ErrNotExist)
	if isNew {
		err = claimEmptyFolder(dataDir)
	} else if err == nil && json.Unmarshal(saved, &mark) != nil {
		err = fmt.Errorf("%s is damaged: remove its folder to start afresh", markPath)
	}
	if err != nil {
		return origins, isNew, fmt.Errorf("GATEHOUSE_DATA_DIR: %w", err)
	}

	var failures [3]error
	origins.sites, failures[0] = listenAs("127.0.0.1", mark.SitesPort)
	origins.api, failures[1] = listenAs("127.0.0.1", ports[0])
	// Cookies ignore ports. Under a name of its own, the panel's reaches neither the API nor the sites.
	origins.panel, failures[2] = listenAs("localhost", ports[1])
	if err := errors.Join(failures[:]...); err != nil {
		return origins, isNew, err
	}
	if !isNew {
		if origins.sites.port() != mark.SitesPort {
			slog.Warn("the sites' port is busy: redeploy an earlier site to correct its address", "port", mark.SitesPort)
		}
		return origins, isNew, nil
	}
	mark.SitesPort = origins.sites.port()
	saved, _ = json.Marshal(mark) // a number always encodes
	return origins, isNew, os.WriteFile(markPath, saved, 0o600)
}

// claimEmptyFolder keeps the demo, where anyone can be an admin, away from a real server's data.
func claimEmptyFolder(dataDir string) error {
	if entries, _ := os.ReadDir(dataDir); len(entries) > 0 {
		return fmt.Errorf("%s holds data that is not the demo's: choose another folder with --data-dir", dataDir)
	}
	return os.MkdirAll(dataDir, 0o700)
}

// listenAs listens on 127.0.0.1: at port if it can, and otherwise at a free one.
func listenAs(host string, port int) (demoOrigin, error) {
	// Browsers try localhost on IPv6 first, and would find another program there.
	if probe, err := net.Listen("tcp", fmt.Sprintf("[::1]:%d", port)); err == nil {
		_ = probe.Close() // nothing was sent
	} else if host == "localhost" && errors.Is(err, syscall.EADDRINUSE) {
		port = 0
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return demoOrigin{}, err
		}
	}
	origin := demoOrigin{listener: listener, url: &url.URL{Scheme: "http", Host: host}}
	if origin.port() != 80 { // browsers leave it out of an origin
		origin.url.Host = net.JoinHostPort(host, strconv.Itoa(origin.port()))
	}
	return origin, nil
}

var demoOrganisation = &panel.Organisation{
	ID: "acme", Plan: panel.Plan{Name: "starter", Deployments: 3, Config: schemaWithMaximum("diskGb", 5)},
}

// schemaWithMaximum returns a JSON Schema that limits one property, in any module that has it.
func schemaWithMaximum(property string, maximum int) *structpb.Struct {
	schema, _ := structpb.NewStruct(map[string]any{ // fails only for a value that JSON can't hold
		"properties": map[string]any{property: map[string]any{"maximum": maximum}},
	})
	return schema
}

var demoUsers = []panel.User{
	{Subject: "alice", Name: "Alice"},
	{Subject: "bob", Name: "Bob"},
	{Subject: "maria", Name: "Maria", Organisation: demoOrganisation, Role: panel.Manager},
	{Subject: "victor", Name: "Victor", Organisation: demoOrganisation, Role: panel.Viewer},
	{Subject: "olivia", Name: "Olivia", Admin: true},
	{Subject: "ida", Name: "Ida", Auditor: true},
}

// seedPeople gives each invented user a person, as a panel's backend does at a sign-up.
func seedPeople(ctx context.Context, backend *gatehouse.Client) error {
	for _, user := range demoUsers {
		if user.Auditor { // who is no customer
			continue
		}
		person := &pb.CreatePersonRequest{Handle: user.Subject, DisplayName: user.Name, Email: user.Subject + "@example.com"}
		if _, err := backend.OnBehalfOf(user.Subject).CreatePerson(ctx, person); err != nil && ctx.Err() == nil {
			return fmt.Errorf("creating the demo's people: %w", err)
		}
	}
	return nil
}

// sitePolicy lets a customer's page be read, and do nothing else: all sites share one origin.
const sitePolicy = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; sandbox"

// publishedSites serves the web root as an ingress would: no listings, and no hidden files.
func publishedSites(webRoot string) http.Handler {
	return server.LoopbackOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", sitePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// A suspended site must be gone at the next load.
		w.Header().Set("Cache-Control", "no-store")

		name := r.URL.Path
		if path.Ext(name) == "" {
			name = path.Join(name, "index.html")
		}
		if file, err := os.OpenInRoot(webRoot, "."+name); err == nil {
			defer file.Close()
			if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !strings.Contains(name, "/.") {
				http.ServeContent(w, r, name, info.ModTime(), file)
				return
			}
		}
		http.Error(w, "No site is published here.", http.StatusNotFound)
	}))
}
