/* Turns the rules that add and remove probes into the list of probes to attach. */
#pragma once

#include "daemon/collect/latency/rules.h"
#include "daemon/collect/latency/target/resolve.h"

struct probe_request {
	char name[PROBE_NAME_SIZE];
	char *spec;
	bool matches_nothing; /* Then `spec` is its rule's text, kept so that a list can say why. */
	enum rule_source source;
	int64_t until_ns;
};

struct probe_requests {
	VEC(struct probe_request) list;
};

void requests_free(struct probe_requests *requests);
struct probe_request *requests_find(const struct probe_requests *requests, const char *name);
/* Appends what [NAME=]SPEC stands for now, which is at least one request. */
int requests_expand(struct probe_requests *requests, const char *text,
		    const struct catalog *catalog);
/* Where two rules give one name, the first keeps it. */
int requests_of_rules(struct rules *rules, const struct catalog *catalog,
		      struct probe_requests *ret);
/* Fails as target_resolve() does. */
int request_resolve(const struct probe_request *request, const struct catalog *catalog,
		    struct spec *ret_spec, struct target *ret, struct error *error);
