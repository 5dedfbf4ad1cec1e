/* A range as two LTTng-UST events. LTTng includes this several times over. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER range
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(LTTNG_EVENTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_EVENTS_H
#include <lttng/tracepoint.h>
TRACEPOINT_EVENT(range, push, TP_ARGS(const char *, name), TP_FIELDS(ctf_string(name, name)))
TRACEPOINT_EVENT(range, pop, TP_ARGS(), TP_FIELDS())
#endif

#include <lttng/tracepoint-event.h>
