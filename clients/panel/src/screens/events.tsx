// Lists of audit events: the table itself, a deployment's history, and a user's own activity.
import type { AuditEvent, Gatehouse } from "gatehouse-web-sdk";
import { deploymentIdOf, describeReason, isUnfinished, outcomeOf, queuedBuildIdOf } from "gatehouse-web-sdk/ui";
import { type ReactNode, useEffect, useState } from "react";
import { useSWRConfig } from "swr";
import { once, pollMs, useNewestDeployments, useRead, useStatus } from "../data.js";
import { useDirectory } from "../directory.js";
import { useAddress } from "../router.js";
import { useAccount } from "../session.js";
import { type Columns, type ReadPage, Table } from "../table.js";
import { Badge, Empty, Heading, Section, Time } from "../ui.js";
import { eventName, words } from "../words.js";
import { type CheckedEvent, EventDialog } from "./event.js";
import { logStatusKey, ProofBadge, SignedLog } from "./proofs.js";

export function History({ deploymentId }: { deploymentId: string }) {
  return (
    <Section title="History">
      <EventTable
        columns={["Time", "Actor", "Action", "Outcome"]}
        listKey={["history", deploymentId]}
        read={(gatehouse, page) => gatehouse.audit.listDeploymentEvents({ ...page, deploymentId })}
        empty={<Empty title="No events yet" />}
      />
    </Section>
  );
}

export function Activity() {
  const { user, issuer, owner } = useAccount();
  const me = { subject: user.subject, issuer };
  const views = [
    {
      query: "",
      name: "What you did",
      of: me,
      note: "Every change that you made, and every call of yours that was refused.",
    },
    {
      query: "things",
      name: "Your things",
      of: owner,
      note: `What happened to ${user.organisation ? `the things of ${owner.subject}` : "your own things"}, whoever did it. That includes staff who read the details.`,
    },
    ...(user.organisation
      ? [{ query: "account", name: "Your account", of: me, note: "What happened to your own profile, whoever did it." }]
      : []),
  ] as const;
  const { query } = useAddress();
  const view = views.find((each) => query.has(each.query)) ?? views[0];
  const asOwner = view.query !== "";
  return (
    <>
      <Heading title="Activity" note={view.note}>
        {views.map((each) => (
          <a
            key={each.query}
            className="button"
            href={`#/activity${each.query && `?${each.query}=1`}`}
            aria-current={each === view}
          >
            {each.name}
          </a>
        ))}
      </Heading>
      <EventTable
        key={view.query}
        columns={["Time", ...(asOwner ? (["Actor"] as const) : []), "Action", "About", "Outcome"]}
        listKey={["activity", view.query]}
        read={(gatehouse, page) =>
          gatehouse.audit.listAuditEvents({ ...page, actor: view.of.subject, issuer: view.of.issuer, asOwner })
        }
        empty={<Empty title="No activity yet">Changes will be listed here.</Empty>}
      />
      <SignedLog />
    </>
  );
}

const cells = {
  Number: (event) => String(event.seq),
  Time: (event) => <Time of={event.time} />,
  Actor: (event) => <Actor event={event} />,
  Action: eventName,
  About: (event) => <About event={event} />,
  Outcome: (event) => <Outcome event={event} />,
} satisfies Columns<AuditEvent>;

interface EventTableProps {
  columns: (keyof typeof cells)[];
  listKey: unknown[];
  read: (
    gatehouse: Gatehouse,
    page: { pageSize: number; pageToken: string; withProofs: boolean },
  ) => Promise<{ events: AuditEvent[]; nextPageToken: string }>;
  empty: ReactNode;
}

/** A list of events, each with the verdict of this browser on its proof, and a button for its details. */
export function EventTable({ columns, read, ...rest }: EventTableProps) {
  const { monitor, signedIn } = useAccount();
  const { mutate } = useSWRConfig();
  const [opened, setOpened] = useState<CheckedEvent>();

  const readAndCheck: ReadPage<CheckedEvent> = async (gatehouse, page) => {
    const { events, nextPageToken } = await read(gatehouse, { ...page, withProofs: true });
    const verdicts = await monitor.checkEvents(events).catch(() => undefined);
    if (verdicts?.includes("disputed")) mutate(logStatusKey);
    return { rows: events.map((event, i) => ({ ...event, proofState: verdicts?.[i] ?? "unchecked" })), nextPageToken };
  };
  const Proof = (event: CheckedEvent) => (
    <div className="spread">
      <ProofBadge state={event.proofState} />
      <button
        type="button"
        className="link"
        aria-label={`Details of event ${event.seq}`}
        onClick={() => setOpened(event)}
      >
        Details
      </button>
    </div>
  );
  return (
    <Table<CheckedEvent>
      {...rest}
      columns={{ ...Object.fromEntries(columns.map((name) => [name, cells[name]])), Proof }}
      read={readAndCheck}
    >
      {(rows) => {
        // The dialog follows its row, which gets a proof within a second. An open one would block the sign-in.
        const event = signedIn && opened && (rows.find(({ id }) => id === opened.id) ?? opened);
        return (
          event && (
            <EventDialog event={event} outcome={<Outcome event={event} />} onClose={() => setOpened(undefined)} />
          )
        );
      }}
    </Table>
  );
}

/**
 * Looks up the deployment and the build behind an event. Rows of one deployment share a read, which is polled only
 * while the build is unfinished. A customer looks up only what is open, in their list, or was theirs when it was
 * deleted: any other may be someone else's by now, and the denial would add another event.
 */
function useSubject(event: AuditEvent) {
  const { user, owner, may } = useAccount();
  const id = deploymentIdOf(event);
  const isOpen = useAddress().path === `/deployments/${id}`;
  const mustAsk = !user.admin && !isOpen && may("GetDeployment");
  const listed = useNewestDeployments(mustAsk);
  const readOwn = (gatehouse: Gatehouse) =>
    gatehouse.audit.listAuditEvents({ actor: owner.subject, issuer: owner.issuer, asOwner: true, pageSize: 500 });
  const ownEvents = useRead(mustAsk ? ["own events"] : null, readOwn, once).data?.events ?? [];
  const mayRead =
    user.admin ||
    isOpen ||
    listed.some((deployment) => deployment.id === id) ||
    ownEvents.some((own) => own.deployment === id && own.details.state === "deleted");

  const [refreshInterval, setRefreshInterval] = useState(0);
  const { deployment, builds = [] } = useStatus(mayRead ? id : undefined, { refreshInterval }).data ?? {};
  const build = builds.find(({ id }) => id === queuedBuildIdOf(event));
  useEffect(() => setRefreshInterval(build && isUnfinished(build) ? pollMs : 0), [build]);
  return { deployment, builds };
}

function Actor({ event }: { event: AuditEvent }) {
  const { nameOf } = useDirectory();
  if (event.actor) return nameOf({ subject: event.actor, issuer: event.issuer });
  return <span className="muted">{event.origin === "system" ? "System" : "Anonymous"}</span>;
}

function About({ event }: { event: AuditEvent }) {
  const { may } = useAccount();
  const { deployment } = useSubject(event);
  const id = deploymentIdOf(event);
  // A guarded API's event, or a provider's own, names its resource in that service's words.
  if (!id) return event.action.includes(".") && `${words(event.kind)} ${event.deployment}`;
  const name = deployment?.name ?? <code title={id}>…{id.slice(-8)}</code>;
  return may("GetDeployment") ? <a href={`#/deployments/${id}`}>{name}</a> : name;
}

function Outcome({ event }: { event: AuditEvent }) {
  const { outcome, reason } = outcomeOf(event, useSubject(event).builds);
  const state = outcome === "success" ? "succeeded" : outcome; // an event's word, and a build's
  return (
    <>
      <Badge state={event.action === "health_changed" ? event.details.health : state} />{" "}
      <span className="muted">{event.result === "invalid" ? describeReason(reason) : reason}</span>
    </>
  );
}
