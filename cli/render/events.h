/* Shows the rows of io.profd.machine.Events. */
#pragma once

#include "cli/render/page.h"

/* A new list of the same rows, the earliest first. NULL: out of memory. */
json_t *events_by_time(const json_t *rows);
/* How much an event of its kind should stand out. */
enum style event_style(const json_t *row);

/* These two take the "events" of a timeline in `page->json`, of those that lie in a span of time.
 */

/* NULL if there is none. */
const json_t *gravest_event(const struct page *page, int64_t since_ns, int64_t length_ns);
/* A line for each of the `most` gravest, and one that counts the rest. */
void page_event_marks(struct page *page, int64_t since_ns, int64_t length_ns, size_t most);
