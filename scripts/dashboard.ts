type Query = [expr: string, legend: string];
type Panel = [title: string, unit: string, ...queries: Query[]];

const rate = (metric: string, by: string): Query => [
  `sum by (${by}) (rate(gcguard_${metric}[$__rate_interval]))`,
  by.replace(/(\w+),?/g, '{{$1}}'),
];

const quantile = (percent: number, metric: string): Query => [
  `histogram_quantile(${percent / 100}, sum by (le) (rate(gcguard_${metric}_bucket[$__rate_interval])))`,
  `p${percent}`,
];

const STATS: Panel[] = [
  ['Replicas', 'none', ['count(gcguard_leader)', 'replicas']],
  [
    'Deletions prevented',
    'none',
    ['round(sum(increase(gcguard_deletions_prevented_total[$__range])))', 'refusals'],
  ],
  ['Held', 'none', ['sum(gcguard_holds)', 'dependents']],
  ['Oldest hold', 's', ['max(gcguard_hold_oldest_age_seconds)', 'age']],
  ['Pinned', 'none', ['max(gcguard_pins)', 'dependents']],
  ['Certificate valid for', 's', ['min(gcguard_certificate_expiry_timestamp_seconds > 0) - time()', 'time']],
];

const GRAPHS: Panel[] = [
  [
    'Policy conditions',
    'bool',
    ['max by (policy, condition) (gcguard_policy_condition)', '{{policy}} {{condition}}'],
  ],
  ['Open windows', 'none', ['max by (cause) (gcguard_windows_open)', '{{cause}}']],
  [
    'API health',
    'bool',
    ['min(gcguard_apiserver_up)', 'apiserver'],
    ['min by (apiservice) (gcguard_apiservice_available)', '{{apiservice}}'],
  ],
  ['Reviews', 'reqps', rate('reviews_total', 'webhook, decision, reason')],
  ['Review time', 's', quantile(50, 'review_duration_seconds'), quantile(99, 'review_duration_seconds')],
  ['Lookup time', 's', quantile(50, 'lookup_duration_seconds'), quantile(99, 'lookup_duration_seconds')],
  ['Holds', 'none', ['max by (reason) (gcguard_holds)', '{{reason}}']],
  [
    'Recovery',
    'ops',
    rate('recoveries_total', 'outcome'),
    [rate('probes_total', 'result')[0], 'probe {{result}}'],
    ['sum(rate(gcguard_flushes_total[$__rate_interval]))', 'flush'],
  ],
  [
    'Writes to dependents',
    'ops',
    rate('writes_total', 'action, result'),
    ['sum(rate(gcguard_pins_overwritten_total[$__rate_interval]))', 'pin overwritten'],
  ],
  ['Watch restarts', 'ops', rate('watch_restarts_total', 'cause')],
  ['Bad requests and 401s', 'reqps', rate('bad_requests_total', 'code'), rate('unauthorized_total', 'cause')],
  [
    'Memory',
    'bytes',
    ['process_resident_memory_bytes and on (job, instance) gcguard_leader', '{{instance}}'],
  ],
];

const datasource = { type: 'prometheus', uid: '${datasource}' };

function panels(type: string, list: Panel[], { w, h, top }: { w: number; h: number; top: number }): object[] {
  return list.map(([title, unit, ...queries], index) => ({
    type,
    title,
    datasource,
    gridPos: { w, h, x: (index * w) % 24, y: top + Math.floor((index * w) / 24) * h },
    fieldConfig: { defaults: { unit, color: { mode: 'palette-classic' } }, overrides: [] },
    targets: queries.map(([expr, legendFormat], at) => ({ refId: 'ABC'[at], expr, legendFormat })),
  }));
}

/** The Grafana dashboard. */
export function dashboard(): object {
  return {
    uid: 'gc-guard',
    title: 'gc-guard',
    tags: ['kubernetes'],
    schemaVersion: 39,
    time: { from: 'now-6h', to: 'now' },
    refresh: '1m',
    graphTooltip: 1,
    templating: {
      list: [{ name: 'datasource', label: 'Data source', type: 'datasource', query: 'prometheus' }],
    },
    panels: [
      ...panels('stat', STATS, { w: 4, h: 4, top: 0 }),
      ...panels('timeseries', GRAPHS, { w: 8, h: 8, top: 4 }),
    ].map((panel, index) => ({ id: index + 1, ...panel })),
  };
}
