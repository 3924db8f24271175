import { Resource } from '@opentelemetry/resources';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';

/** OpenTelemetry, set up as its docs do it, with spans kept in memory. */
export function recordSpans() {
  const exporter = new InMemorySpanExporter();
  const spanProcessor = new SimpleSpanProcessor(exporter);
  const resource = new Resource({ 'service.name': 'shop' });
  new NodeTracerProvider({ resource, spanProcessors: [spanProcessor] }).register();
  const all = () => exporter.getFinishedSpans();
  const parentOf = ({ parentSpanId }: { parentSpanId?: string }) =>
    all().find((span) => span.spanContext().spanId === parentSpanId);
  const pathOf = (span): string => (parentOf(span) ? `${pathOf(parentOf(span))} > ` : '') + span.name;
  return {
    /** What Temporal's plugin takes. */
    forPlugin: { resource, spanProcessor },
    all,
    clear: () => exporter.reset(),
    named: (name: string) => all().filter((span) => span.name === name),
    traces: () => [...new Set(all().map((span) => span.spanContext().traceId))],
    /** Each span with its ancestors, in the order in which they ended. Temporal's own are left out. */
    paths: () => all().flatMap((span) => (/^@temporalio/.test(span.instrumentationLibrary.name) ? [] : pathOf(span))),
    /** All that an exporter would send. */
    text: () => JSON.stringify(all().map(({ name, attributes, events, status }) => [name, attributes, events, status])),
  };
}
