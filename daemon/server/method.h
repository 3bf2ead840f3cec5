/*
 * The socket's methods. Each area has a description in include/varlink/ and a file in
 * daemon/server/methods/ that defines its `struct interface`; daemon/server/interfaces.c lists
 * them. A method runs on a worker thread and may block.
 */
#pragma once

#include <stdatomic.h>
#include <sys/socket.h>

#include "daemon/collect/collect.h"
#include "daemon/governor/governor.h"
#include "daemon/incidents/monitor.h"
#include "daemon/query/notices.h"
#include "daemon/server/parameters.h"
#include "daemon/server/reply.h"
#include "daemon/writer/writer.h"

/* The rest of the daemon. Under --no-collect it has only the first four. */
struct services {
	const struct config *config; /* As it was at start-up. */
	int64_t started_ns;
	struct symbols *symbols;
	struct store *store;
	struct collect *collect;
	struct governor *governor;
	struct totals *totals;
	struct recent *recent;
	struct monitor *monitor; /* NULL if incidents are not enabled. */
	struct writer *writer;
};

/* Returns once queries can read all that has happened so far. See writer_flush(). */
int services_flush(const struct services *services, struct error *error);
/* Flushes, and adds the fields of the reply of Status. */
int services_status(const struct services *services, json_t *status);

/* What a request needs of its connection. */
struct connection {
	int fd;
	struct ucred peer;
	bool admitted;
	const struct services *services;
	struct query_turns *turns;
	atomic_bool cancelled; /* The client has left, or the daemon stops. */
};

struct request {
	const struct services *services;
	const json_t *parameters; /* Always an object. */
	struct ucred peer;
	bool privileged; /* The peer is root. */
	bool more;	 /* The client accepts several replies. */
	struct query_limits limits;
	struct connection *connection;
};

/* Addresses and the kernel's log. A daemon that is not root serves a file that its user can read.
 */
static inline bool request_may_see_addresses(const struct request *request)
{
	return request->privileged || geteuid() != 0;
}

/* A client that takes nothing for this long is dropped. */
#define SEND_PATIENCE_MS 10000

/* Sends one message to the client. */
int request_send(struct request *request, const json_t *reply);
/* Sends a reply that others follow, if `more`. Takes over `parameters`. Waits for the client. */
int request_stream(struct request *request, json_t *parameters);

#define METHOD_ROOT 1U	   /* Refused to all but root. */
#define METHOD_COLLECTS 2U /* Refused under --no-collect. */
#define METHOD_LONG 4U	   /* Its reply can be long, so it waits for a turn as queries do. */
#define METHOD_COMPARES 8U /* Its window must hold a second run too, so is not fitted to one. */
#define METHOD_AWAITS_EXITS                                                                        \
	16U /* It needs the whole accounts of processes that have just ended.                      \
	     */

/*
 * Has `call` or `query`. Either gives the last reply's parameters, or fails with a message, which
 * the client gets as the error io.profd.daemon.Invalid (for -EINVAL), .Denied (-EPERM),
 * .NotFound (-ENOENT), .Limit (-E2BIG, -ETIME) or .Failed.
 */
struct method {
	const char *name;
	uint32_t flags;
	int (*call)(struct request *request, json_t **ret, struct error *error);
	/* For a question about a window of time. It fills `reply`, to which the header is added. */
	int (*query)(struct request *request, struct query *query, json_t *reply,
		     struct error *error);
};

struct interface {
	const char *name;	      /* "io.profd.profile" */
	const char *description;      /* EMBED() of its file. */
	const struct method *methods; /* Ends with a zeroed one. */
};

extern const struct interface daemon_interface, profile_interface, latency_interface,
	probes_interface, waits_interface, blockers_interface, locks_interface, cgroups_interface,
	symbols_interface, store_interface, annotate_interface, processes_interface,
	incidents_interface, metrics_interface, machine_interface, memory_interface;

/* Runs a method's `query`: reads the window and filter, flushes if need be, opens history. */
int request_run_query(struct request *request, const struct method *method, json_t **ret,
		      struct error *error);
