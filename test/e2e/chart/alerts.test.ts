import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { collectProcessMetrics, Metrics } from '../../../src/telemetry/metrics.js';
import { promtool } from './support/promtool.js';
import { ALL_PARTS, dashboardQueries, execute, render, ROOT } from './support/render.js';

const folder = mkdtempSync(path.join(tmpdir(), 'gc-guard-alerts-'));
let rules;
let program;

beforeAll(async () => {
  const { spec } = (await render(ALL_PARTS)).find('PrometheusRule');
  rules = spec.groups.flatMap((group) => group.rules);
  writeFileSync(path.join(folder, 'rules.json'), JSON.stringify(spec));
  program = await promtool();
});
afterAll(() => rmSync(folder, { recursive: true }));

/** Series have one sample a minute; `quiet` and `firing` are minutes. */
const CASES = [
  {
    alert: 'GCGuardDown',
    when: 'the last replica goes',
    series: { 'leader{pod="a"}': '1x4 stale', 'leader{pod="b"}': '0x19 stale' },
    quiet: [15, 23],
    firing: 26,
    severity: 'critical',
  },
  {
    alert: 'GCGuardNoLeader',
    when: 'nobody takes over',
    series: { 'leader{pod="a"}': '1x14 0x30', 'leader{pod="b"}': '0x45' },
    quiet: [14, 20],
    firing: 26,
  },
  {
    alert: 'GCGuardPolicyNotReady',
    when: 'one policy stays unready',
    series: {
      'policy_condition{policy="a",condition="Ready"}': '0x30',
      'policy_condition{policy="b",condition="Ready"}': '1x30',
      'policy_condition{policy="b",condition="ControlPlaneStable"}': '0x30',
    },
    quiet: [9],
    firing: 11,
    labels: { policy: 'a' },
    summary: 'The GuardPolicy a is not in force.',
  },
  {
    alert: 'GCGuardCollectorNotVerified',
    when: 'the canary keeps failing',
    series: { 'policy_condition{policy="a",condition="CollectorVerified"}': '1x19 0x30' },
    quiet: [19, 30],
    firing: 36,
    labels: { policy: 'a' },
    summary: "The garbage collector's deletions are not seen to reach the GuardPolicy a.",
  },
  {
    alert: 'GCGuardDeletionPrevented',
    when: 'the counter rises',
    series: { 'deletions_prevented_total{pod="a"}': '0x39 3x60' },
    quiet: [10, 39, 75],
    firing: 40,
  },
  {
    alert: 'GCGuardDeletionPrevented',
    when: 'a new replica counted before its first scrape',
    series: {
      'deletions_prevented_total{pod="a"}': '0x100',
      'deletions_prevented_total{pod="b"}': '_x40 3x60',
    },
    quiet: [39, 75],
    firing: 41,
  },
  {
    alert: 'GCGuardHoldTooOld',
    when: 'a hold passes 15 minutes',
    series: { 'hold_oldest_age_seconds{pod="a"}': '0+60x20 0x5', 'hold_oldest_age_seconds{pod="b"}': '0x25' },
    quiet: [15, 22],
    firing: 20,
    summary: 'A dependent has been held for 20m 0s.',
  },
  {
    alert: 'GCGuardWindowTooLong',
    when: 'a window other than a breaker passes two hours',
    series: {
      'window_oldest_age_seconds{cause="Declared"}': '0+60x130',
      'window_oldest_age_seconds{cause="Breaker"}': '9000+60x130',
    },
    quiet: [120],
    firing: 125,
    labels: { cause: 'Declared' },
    summary: 'A window (Declared) has been open for 2h 5m 0s.',
  },
  {
    alert: 'GCGuardBreakerOpen',
    when: 'a breaker opens',
    series: { 'windows_open{cause="Breaker"}': '0x4 1x4 0x4', 'windows_open{cause="Declared"}': '1x15' },
    quiet: [4, 11],
    firing: 5,
    severity: 'critical',
  },
  {
    alert: 'GCGuardCertificateExpiring',
    when: 'a loaded certificate has less than a week left',
    series: {
      'certificate_expiry_timestamp_seconds{pod="a"}': `${7 * 86_400 + 1200}x40`,
      'certificate_expiry_timestamp_seconds{pod="b"}': '0x40',
    },
    quiet: [19, 25],
    firing: 32,
  },
];

test.each(CASES)('$alert fires when $when', async (each) => {
  const { alert: alertname, series, quiet, firing, labels, summary, severity = 'warning' } = each;
  const { annotations } = rules.find(({ alert }) => alert === alertname);
  const fired = {
    exp_labels: { severity, ...labels },
    exp_annotations: { ...annotations, ...(summary && { summary }) },
  };
  const unit = {
    interval: '1m',
    input_series: Object.entries(series).map(([name, values]) => ({ series: `gcguard_${name}`, values })),
    alert_rule_test: [...quiet, firing].map((minute) => ({
      alertname,
      eval_time: `${minute}m`,
      exp_alerts: minute === firing ? [fired] : [],
    })),
  };
  writeFileSync(
    path.join(folder, 'test.json'),
    JSON.stringify({ rule_files: ['rules.json'], tests: [unit] }),
  );
  const { stdout } = await execute(program, ['test', 'rules', 'test.json'], { cwd: folder });
  expect(stdout).toContain('SUCCESS');
});

test('does not alert on the canary where there is no webhook', async () => {
  const { spec } = (await render(ALL_PARTS, { kubernetes: '1.27.0' })).find('PrometheusRule');
  expect(spec.groups[0].rules).toEqual(rules.filter(({ alert }) => alert !== 'GCGuardCollectorNotVerified'));
});

test('every alert has a unit test and a runbook section', () => {
  const page = readFileSync(`${ROOT}/docs/monitoring.md`, 'utf8');
  const alerts = rules.map(({ alert }) => alert);
  expect([...new Set(CASES.map(({ alert }) => alert))]).toEqual(alerts);
  expect(page.match(/(?<=^### )GCGuard\w+$/gm)).toEqual(alerts);
});

test('docs/monitoring.md lists exactly the metrics that the guard has', () => {
  const page = readFileSync(`${ROOT}/docs/monitoring.md`, 'utf8');
  const names = new Metrics().registry.getMetricsAsArray().map(({ name }) => name);
  expect(page.match(/(?<=^\| `)gcguard_\w+/gm).sort()).toEqual(names.sort());
});

test('every query of the alerts and the dashboard uses real metrics and their labels', async () => {
  const real = new Metrics();
  collectProcessMetrics(real);
  const known = new Map();
  for (const { name, type, labelNames } of real.registry.getMetricsAsArray()) {
    if (type === 'histogram') known.set(`${name}_bucket`, [...labelNames, 'le']);
    else known.set(name, labelNames);
  }
  const queries = [...rules, ...(await dashboardQueries())];
  expect(queries.length).toBeGreaterThan(rules.length);
  for (const { expr, legendFormat = '' } of queries) {
    const metrics = expr.match(/\b[a-z]+_\w+\b(?!\()/g);
    expect([...known.keys()], expr).toEqual(expect.arrayContaining(metrics));
    const labels = [
      ...(expr.match(/(?<=\b(by|on) \()[^)]+/g) ?? []).flatMap((list) => list.split(', ')),
      ...(expr.match(/\w+(?=!?=~?")/g) ?? []),
      ...(legendFormat.match(/(?<=\{\{)\w+/g) ?? []),
    ];
    const offered = ['job', 'instance', ...metrics.flatMap((name) => known.get(name))];
    expect(offered, expr).toEqual(expect.arrayContaining(labels));
  }
});
