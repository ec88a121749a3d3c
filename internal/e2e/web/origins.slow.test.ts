import { expect } from "vitest";
import { inspect, press, signIn, test } from "./browser.js";
import { listen, serve, site } from "./testbed.js";

test("a page on an unlisted origin can neither read nor change anything", async ({ demo, visit }) => {
  const alice = demo.as("alice");
  const { deployment } = await alice.deployments.submitDeployment(site);
  const page = await visit("Alice");
  // The hardest case: the same host as the panel, so that the browser attaches the cookie.
  const port = await listen((_, response) => response.setHeader("Content-Type", "text/html").end("<p>Another page"));
  await page.goto(`http://localhost:${port}`);

  const send = (url: string, init: RequestInit) =>
    page.evaluate(
      ({ url, init }) =>
        fetch(url, { method: "POST", ...init }).then(
          (response) => response.text(),
          () => "blocked",
        ),
      { url, init },
    );
  const service = `${demo.api}/gatehouse.v1.DeploymentService`;
  const headers = { Authorization: `Bearer ${demo.tokens.alice}`, "Content-Type": "application/json" };
  const rename = { headers, body: JSON.stringify({ deploymentId: deployment?.id, name: "renamed" }) };
  const blind = { mode: "no-cors", credentials: "include" } as const;
  expect(await send(`${service}/ListDeployments`, { headers, body: "{}" })).toBe("blocked");
  expect(await send(`${service}/UpdateDeployment`, rename)).toBe("blocked");
  expect(await send(`${service}/UpdateDeployment`, { ...rename, ...blind })).toBe("");
  expect(await send(`${demo.panel}/session`, { method: "GET", credentials: "include" })).toBe("blocked");
  for (const path of ["token", "sign-out", "sign-in?subject=olivia"]) {
    const answer = page.waitForResponse(`${demo.panel}/session/${path}`);
    await send(`${demo.panel}/session/${path}`, blind);
    expect((await answer).status()).toBe(403);
  }

  await page.goto(demo.panel);
  await page.getByRole("link", { name: "blog" }).waitFor();
  await page.getByRole("banner").getByText("Alice").waitFor();
  // The same request works from the listed origin, so it was the origin that stopped it.
  expect(await send(`${service}/UpdateDeployment`, rename)).toContain("renamed");
});

test("a server's error can be read, and is told from a network error", async ({ demo, open }) => {
  const broken = await serve({
    GATEHOUSE_ALLOWED_ORIGINS: demo.panel,
    GATEHOUSE_CALLBACK_URL: `http://127.0.0.1:${await listen((_, response) => response.writeHead(500).end())}`,
    GATEHOUSE_CALLBACK_SECRET: "unused",
  });
  const page = await open(demo.panel);
  const calls = `${demo.api}/**`;
  await page.route(calls, (route) => route.continue({ url: route.request().url().replace(demo.api, broken) }));
  await signIn(page, "Alice");
  expect(await page.getByRole("alert").innerText()).toMatch(/^Authorization is unavailable.*\nRequest [\da-f-]{36}/);
  await inspect(page, "error");

  await page.route(calls, (route) => route.abort());
  await press(page, "Try again");
  await page.getByText("The server can't be reached").waitFor();

  await page.unroute(calls);
  await page.getByText("No deployments yet").waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("the page follows a session that changes or ends in another tab", async ({ demo, visit }) => {
  const page = await visit("Alice");
  await page.getByText("No deployments yet").waitFor();
  await page.context().request.post(`${demo.panel}/session/sign-in?subject=olivia`);
  await page.getByRole("banner").getByText("Olivia").waitFor();
  await page.getByRole("link", { name: "Activity" }).click();
  await page.getByRole("table").waitFor();

  await page.context().request.post(`${demo.panel}/session/sign-out`);
  await page.getByRole("button", { name: "Bob" }).waitFor();
  expect(await page.getByRole("navigation").count()).toBe(0);
});
