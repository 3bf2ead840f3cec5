/* The kernel's announcements of code that comes and goes. Either source may be unavailable. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/symbols/kernel/map.h"

/* Of BPF programs and trampolines: a small ring for each CPU. */
struct stub_events {
	VEC(struct perf_event_mmap_page *) rings;
	size_t ring_bytes;
	int filling_fd; /* Readable when a ring needs emptying; or negative. */
};

void stub_events_open(struct stub_events *events);
/* Enters what has been announced in the map. False if some announcements were lost. */
bool stub_events_apply(struct stub_events *events, struct kernel_map *map);
void stub_events_close(struct stub_events *events);

/* A socket that is readable when a module has come or gone, or a negative errno. */
int module_events_open(void);
/* Reads all that waits, and enters the modules that went in the map. True if any did. */
bool module_events_apply(int fd, struct kernel_map *map, int64_t now_ns);
