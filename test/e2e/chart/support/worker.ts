import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream';
import { ignore } from '../../../../src/kube/errors.js';
import { repeat } from '../../../../src/kube/time.js';
import { Daemon, manifest, waitFor } from '../../support/index.js';
import { buildImage } from './image.js';

const POD = { apiVersion: 'v1', kind: 'Pod' };

/** The one container of a Pod, with a loopback address of its own. */
class Container extends Daemon {
  ready = false;
  /** Its Pod has been deleted. */
  leaving = false;
  started = false;

  constructor(
    workspace,
    readonly pod,
    readonly ip: string,
  ) {
    super(workspace, pod.metadata.name);
  }

  get spec() {
    return this.pod.spec.containers[0];
  }

  port(name) {
    return this.spec.ports.find((port) => port.name === name).containerPort;
  }

  get({ path, port }) {
    return fetch(`http://${this.ip}:${this.port(port)}${path}`, { signal: AbortSignal.timeout(10_000) });
  }
}

/**
 * What a kubelet and kube-proxy would do for one namespace. The Pods come from the real Deployment and Job
 * controllers, and each runs the image with its own arguments and its ServiceAccount's token.
 */
export class Worker {
  /** Every one that ever ran. */
  readonly containers: Container[] = [];
  private readonly life = new AbortController();

  private constructor(
    private readonly sandbox,
    private readonly namespace: string,
    private readonly image,
  ) {}

  static async start(sandbox, namespace: string) {
    const worker = sandbox.own(new Worker(sandbox, namespace, sandbox.own(await buildImage())));
    const onError = (error) => worker.life.signal.aborted || console.error(`worker: ${error.message}`);
    void repeat({ signal: worker.life.signal, everyMs: 150, onError }, () => worker.sync());
    return worker as Worker;
  }

  /** The ready containers that have these labels. */
  endpoints(selector: Record<string, string>) {
    const selected = ({ metadata }) =>
      Object.entries(selector).every(([key, value]) => metadata.labels[key] === value);
    return this.containers.filter(
      ({ pod, pid, ready, leaving }) => pid && ready && !leaving && selected(pod),
    );
  }

  /** Listens on the Service's ClusterIP, once it exists, and passes each connection to the next ready Pod. */
  async serve(name: string, portName: string) {
    const service = manifest({ apiVersion: 'v1', kind: 'Service' }, this.namespace, name);
    const { spec } = await waitFor('the Service', () => this.sandbox.objects.get(service));
    const { port, targetPort } = spec.ports.find((each) => each.name === portName);
    let turn = 0;
    const server = createServer({ noDelay: true }, (client) => {
      const ready = this.endpoints(spec.selector);
      const target = ready[turn++ % ready.length];
      if (!target) return client.destroy();
      const upstream = connect({ host: target.ip, port: target.port(targetPort), noDelay: true });
      pipeline(client, upstream, client, () => upstream.destroy());
    });
    await once(this.sandbox.own(server).listen(port, spec.clusterIP), 'listening');
  }

  close() {
    this.life.abort();
  }

  private async sync() {
    const { objects, workspace } = this.sandbox;
    const pods = (await objects.list(POD, this.namespace)).filter(
      ({ metadata }) => !metadata.deletionTimestamp,
    );
    for (const container of this.containers) {
      if (container.leaving || pods.some(({ metadata }) => metadata.uid === container.pod.metadata.uid))
        continue;
      container.leaving = true;
      void container.stop();
    }
    for (const pod of pods) {
      let container = this.containers.find((each) => each.pod.metadata.uid === pod.metadata.uid);
      if (!container) {
        const ip = `127.78.${workspace.ports.block}.${this.containers.length + 1}`;
        this.containers.push((container = new Container(workspace, pod, ip)));
      }
      if (!container.pid && (!container.started || pod.spec.restartPolicy === 'Always'))
        await this.run(container);
      await this.report(container, pod);
    }
  }

  private async run(container: Container) {
    const { sandbox, image } = this;
    const { pod, spec, ip } = container;
    const mount = path.join(image.root, pod.metadata.uid);
    mkdirSync(mount, { recursive: true });
    writeFileSync(`${mount}/ca.crt`, sandbox.keys.tls.cert);
    writeFileSync(`${mount}/namespace`, this.namespace);
    writeFileSync(`${mount}/token`, await sandbox.token(this.namespace, pod.spec.serviceAccountName));
    const { hostname, port } = new URL((await sandbox.proxy('guard')).url);
    const fields = { 'status.podIP': ip };
    const env = Object.fromEntries(
      (spec.env ?? []).map(({ name, value, valueFrom }) => [
        name,
        value ?? fields[valueFrom.fieldRef.fieldPath],
      ]),
    );
    const args = spec.args.map((arg) => arg.replace(/\$\((\w+)\)/g, (_, name) => env[name]));
    const [file, ...entrypoint] = image.command;
    container.launch(file, [...entrypoint, ...args], {
      ...env,
      HOME: image.root,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      CONTAINER_MOUNT: mount,
      CONTAINER_USER: image.user,
    });
    container.started = true;
  }

  private async report(container: Container, { metadata, spec, status }) {
    const probe = container.spec.readinessProbe?.httpGet;
    container.ready =
      !!probe &&
      (await container.get(probe).then(
        ({ ok }) => ok,
        () => false,
      ));
    const ended = !container.pid && spec.restartPolicy === 'Never';
    const phase = !ended ? 'Running' : (await container.exited) === 0 ? 'Succeeded' : 'Failed';
    const ready = container.ready ? 'True' : 'False';
    if (status.phase === phase && status.conditions?.[0].status === ready) return;
    const conditions = [{ type: 'Ready', status: ready, lastTransitionTime: new Date().toISOString() }];
    const target = await this.sandbox.objects.path(POD, this.namespace, metadata.name);
    await this.sandbox.api.patch(`${target}/status`, { status: { phase, conditions } }).catch(ignore(404));
  }
}
