import { context, createTraceState, isSpanContextValid, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Span, SpanOptions } from '@opentelemetry/api';
import { z } from 'zod';

// Until a program registers an OpenTelemetry SDK, nothing here records or stores anything.

const savedSchema = z.object({
  traceId: z.string(),
  spanId: z.string(),
  traceFlags: z.int(),
  traceState: z.string().optional(),
});

/** What it takes to add to a span from another process, months later. */
export type SavedSpan = z.infer<typeof savedSchema>;

export function startSpan(name: string, options: SpanOptions, parent = context.active()): Span {
  return trace.getTracer('holdpoint').startSpan(name, options, parent);
}

/** Gives nothing unless an SDK made the span. Without an SDK, a new span only repeats its parent's ids. */
export function save(span: Span, parent: Context): SavedSpan | undefined {
  const { traceId, spanId, traceFlags, traceState } = span.spanContext();
  const isOwn = isSpanContextValid(span.spanContext()) && spanId !== trace.getSpanContext(parent)?.spanId;
  return isOwn ? { traceId, spanId, traceFlags, traceState: traceState?.serialize() } : undefined;
}

/** The active context, with a saved span as the parent if there is one. */
export function under(saved: unknown): Context {
  if (saved === undefined) return context.active();
  const { data } = savedSchema.safeParse(saved);
  const span = data && { ...data, traceState: createTraceState(data.traceState), isRemote: true };
  return span ? trace.setSpanContext(context.active(), span) : context.active();
}

export function within<T>(span: Span, code: () => T): T {
  return context.with(trace.setSpan(context.active(), span), code);
}

/** The switch that OpenTelemetry's own GenAI instrumentations have. Some take `span_only` or the like in place of `true`. */
export function capturesContent(): boolean {
  const setting = process.env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '';
  return /^(true|span_only|span_and_event)$/i.test(setting.trim());
}

/** Adds what may hold users' or models' words, if that was asked for. What is not text goes as JSON. */
export function addContent(span: Span, content: () => Record<string, unknown>): void {
  if (!span.isRecording() || !capturesContent()) return;
  const entries = Object.entries(content()).map(([name, value]) => [
    name,
    typeof value === 'string' ? value : JSON.stringify(value),
  ]);
  span.setAttributes(Object.fromEntries(entries) as Attributes);
}

/** An error's text may quote an input, so it counts as content. */
export function markFailed(span: Span, type: string, message?: string): void {
  span.setAttribute('error.type', type);
  span.setStatus({ code: SpanStatusCode.ERROR, message: capturesContent() ? message : undefined });
}

export function markThrown(span: Span, error: unknown): void {
  if (error instanceof Error) markFailed(span, error.name, error.message);
  else markFailed(span, '_OTHER');
}

/** One message in the form that the GenAI conventions give. */
export function said(role: string, value: unknown) {
  return { role, parts: [{ type: 'text', content: typeof value === 'string' ? value : JSON.stringify(value) }] };
}
