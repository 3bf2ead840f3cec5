/*
 * The symbols stage: names for frames and unwind tables for BPF. Other people's files are opened
 * and parsed in other processes, which can be abandoned. All functions work from any thread.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/code.h"
#include "daemon/model/command_line.h"
#include "daemon/model/container.h"
#include "daemon/model/interval.h"
#include "daemon/symbols/hooks.h"
#include "lib/credentials.h"
#include "lib/json.h"

struct probe_sites;
struct symbols;

/* main() calls this first. It never returns if this process was started as one of the helpers. */
void symbols_helper_main(int argc, char **argv);

/* Quick: slow work, such as reading kallsyms, happens later or in the background. */
int symbols_new(const struct config *config, const struct symbols_hooks *hooks,
		struct symbols **ret, struct error *error);
/* Ends its threads and helpers. No hook is called afterwards. */
void symbols_stop(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

/* Queues the file to be opened while it is still there. Does not block. */
void symbols_code_seen(struct symbols *symbols, const struct code_notice *notice);
/* Queues a language's frames to be named while their process lives. Does not block. */
void symbols_frames_seen(struct symbols *symbols, const struct managed_notice *notice);

/* See `struct collect_hooks`. */
bool symbols_name_container(struct symbols *symbols, struct container_lookup *lookup);
/* The same for the script that a process runs. */
bool symbols_find_command(struct symbols *symbols, struct command_lookup *lookup);

/*
 * Turns raw objects and frames (daemon/model/code.h) into named ones. Waits a short, bounded time
 * for files that are still being read; those are named later, through symbols_next_late().
 */
int symbols_name_interval(struct symbols *symbols, struct interval *interval);

/*
 * Objects that were stored without names and have them now, since their file answered at last or
 * its debug file came. Returns the start of the keys that they were stored under, to be freed, or
 * NULL.
 */
char *symbols_next_late(struct symbols *symbols);
/* Names, in place, a stored object and those of its frames that are in the dictionary. */
int symbols_name_stored(struct symbols *symbols, struct dict *dict, uint32_t object);

/* Has the debug file of a stored object sought again; if it has come, the object is late. */
int symbols_recheck(struct symbols *symbols, const char *object_key, const char *path);

/* See `struct collect_hooks`. */
int symbols_find_function(struct symbols *symbols, int fd, const char *path, const char *name,
			  struct probe_sites *ret, struct error *error);

/* The kernel symbol, data too, that holds an address. -ENOENT if there is none. */
int symbols_kernel_name(struct symbols *symbols, uint64_t address, char *name, size_t size,
			uint64_t *ret_offset);

/* Whether a named frame lies between __SECTION_text_start and _end: "sched", "lock"... */
bool symbols_frame_in_section(struct symbols *symbols, const struct dict *dict, uint32_t frame,
			      const char *section);

/* One level of a frame's source position. Strings of the dictionary; 0 where unknown. */
struct source_line {
	uint32_t frame; /* An index into the `frames` that were asked for. */
	uint32_t function, file, line;
};

struct source_lines {
	VEC(struct source_line) list; /* By frame; within one, the innermost inlined call first. */
	uid_t owner; /* Of the file that they came from, if all are of one object. */
};

/* For stored frames of any objects. A frame whose DWARF the asker may not read gets no entry. */
int symbols_source_lines(struct symbols *symbols, const struct credentials *asker,
			 struct dict *dict, const uint32_t *frames, size_t count,
			 struct source_lines *ret);

/*
 * The machine code of the function that holds a stored frame, and the address at which to show
 * it. Refuses, with the reason, unless it is certain to be the code that was sampled and the
 * asker may read its file.
 */
struct function_code {
	uint8_t *bytes; /* To be freed. */
	size_t size;
	uint64_t address;  /* In a file, the link-time address; in the kernel, `frame.start`. */
	uint16_t machine;  /* EM_X86_64... */
	bool names_hidden; /* The asker may not learn the names of the functions that it calls. */
	uint64_t live_address; /* Where kernel code was read from. Not for members to see. */
};

int symbols_read_function(struct symbols *symbols, const struct credentials *asker,
			  const struct dict *dict, uint32_t frame, struct function_code *ret,
			  struct error *error);

/* Whether the asker is root, or may read the file with that inode number by that path. */
bool symbols_may_read(struct symbols *symbols, const struct credentials *asker, const char *path,
		      uint64_t inode);

/* Adds the field "symbols" to the reply of Status. */
int symbols_status(struct symbols *symbols, json_t *status);
/* The helper processes' resident bytes, and the CPU time so far of those that serve no query. */
void symbols_usage(struct symbols *symbols, uint64_t *ret_rss_bytes, uint64_t *ret_cpu_ns);
