/* How the sort keys and the totals of a profile look, in every view that has them. */
#pragma once

#include "cli/render/table.h"
#include "lib/signals.h"

/* For `choices`. The last ones belong to waits and locks. */
#define SORT_KEYS                                                                                                         \
	"symbol dso srcline comm command parent thread pid tid uid cgroup unit container run context cpu during runtime " \
	"state cause lock class type caller owner blocker blocker_command blocker_kind blocker_pid blocker_thread blocker_cgroup blocker_state"

/* `keys` is a list of their names. */
void table_key_columns(struct table *table, const json_t *keys);
void table_key_cells(struct table *table, const json_t *keys, const json_t *row);
/* Adds "container" after "pid", if that is among the keys and some row's process is in one. */
void keys_add_container(json_t *keys, const json_t *rows);
/* A column with each process's container, or else its unit. It has no title if no row has either.
 */
const char *service_title(const json_t *rows);
void table_service(struct table *table, const json_t *row);
/* A row's "symbol", after [k] for the kernel or [.] for user code, as perf marks them. */
void table_symbol(struct table *table, const char *prefix, const json_t *row);

/* The signal that a reply names. A call's time counts as waiting time. */
enum signal_kind reply_signal(const json_t *reply);
/* What its values are: "CPU time", "waiting time", "cache-misses". */
const char *signal_quantity(const json_t *reply);
/* What its rates count: "cores", "threads", "events/s". */
const char *signal_unit(const json_t *reply);
/* The title of a column of its values: "Time", "Events". */
const char *value_title(const json_t *reply);
/* The name of a field in its unit: "self" becomes "self_ns" or "self_events"; "" becomes "ns". */
struct figure value_field(const json_t *reply, const char *name);
/* Such a field of the reply or of one of its rows, as a number and as text. */
double reply_value(const json_t *reply, const json_t *row, const char *name);
struct figure format_reply_value(const json_t *reply, const json_t *row, const char *name);

/* A line with the event, the rate, the samples and their total. */
void page_totals(struct page *page, const json_t *reply);
/* A rate, such as a number of cores, with as many decimals as it needs. */
struct figure format_rate(double rate);
/* The rate of a reply's signal, without signal_unit(): "0.25", or "12.3 MB" for bytes. */
struct figure format_signal_rate(const json_t *reply, double rate);
/* The same for a sentence: "0.25 cores", "12.3 MB/s". */
struct figure format_rate_with_unit(const json_t *reply, double rate);
