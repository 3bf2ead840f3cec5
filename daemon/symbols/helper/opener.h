/* The inside of an opener, the helper process that the daemon starts and may abandon. */
#pragma once

#include <sys/stat.h>

#include "daemon/symbols/helper/protocol.h"
#include "daemon/symbols/helper/reuse.h"
#include "daemon/symbols/helper/sandbox.h"
#include "daemon/symbols/parse/elf.h"

struct held_map;

struct opener {
	struct helper_settings settings;
	struct sandbox sandbox;
	struct reused_parser reused;
	VEC(struct held_map) maps;
	/* The current request. */
	struct helper_request request;
	int fds[HELPER_MAX_FDS];
	struct credentials process; /* Of its `mapping`; root if it has none. */
	struct helper_reply reply;
	int reply_fd; /* Goes with the last reply, unless it is negative. */
};

/* Sends a reply, with a descriptor unless `fd` is negative. */
static inline void opener_report(const struct helper_reply *reply, int fd)
{
	helper_send(HELPER_SOCKET_FD, reply, sizeof(*reply), (int[HELPER_MAX_FDS]){ fd, -1 });
}

/* The operations. Each returns the result for the last reply. */
int opener_load(struct opener *opener);
int opener_recheck(struct opener *opener);
int opener_sweep(struct opener *opener);
int opener_find_function(struct opener *opener);
int opener_read_function(struct opener *opener);
int opener_kernel_access(struct opener *opener);
int opener_file_access(struct opener *opener);
int opener_source_lines(struct opener *opener);
int opener_kernel_lines(struct opener *opener);
int opener_perf_map(struct opener *opener);
int opener_release_maps(struct opener *opener);
int opener_container_name(struct opener *opener);
int opener_find_command(struct opener *opener);
int opener_inspect_runtime(struct opener *opener);
int opener_list_mapped_files(struct opener *opener);
int opener_start_reader(struct opener *opener);

/* containers.c. `root_fd` is the machine's root directory. False if no file tells. */
bool container_find_name(const struct sandbox *sandbox, int root_fd,
			 const struct container_ref *ref, char name[static CONTAINER_NAME_SIZE]);

/* Finding files: binary.c. A NULL `user` is the daemon itself. */

/* Somebody's file. Start with NO_BINARY, and give it __cleanup(binary_close). */
struct binary {
	int fd;
	int root_fd; /* The root directory of those who run it, if that is known. */
	struct stat status;
	char digest[DIGEST_SIZE];
	struct elf_facts facts;
	bool by_process; /* It was opened through the mounts of the process that ran it. */
	bool shared;	 /* A debug file that root provided and that everyone may read. */
};

#define NO_BINARY                                                                                  \
	{                                                                                          \
		.fd = -1, .root_fd = -1                                                            \
	}

void binary_close(struct binary *binary);
/* The root directory of a process or, if it has ended, of another in its mount namespace. */
int open_root(const struct credentials *user, const struct code_mapping *process);
/* With O_PATH. Unless `root_fd` is negative, the path and its links stay below that directory. */
int open_handle(const struct credentials *user, int root_fd, const char *path, int flags);
/* Opens such a handle for reading. Refuses all that this could affect, such as a device. */
int reopen_regular(const struct credentials *user, int handle, struct stat *ret_status);
/* Both steps. */
int open_regular(const struct credentials *user, int root_fd, const char *path, bool follow,
		 struct stat *ret_status);
/* The file of the request's mapping, confirmed by the program for code_identify(). */
int binary_open_mapped(const struct helper_request *request, int program_fd, struct binary *ret);
/* The file of the request's key, confirmed by its digest. -EACCES: not for this asker. */
int binary_open_keyed(const struct helper_request *request, struct binary *ret);
int binary_digest(struct binary *binary);
/* Whether the file has been written to since it was opened. */
bool binary_changed(const struct binary *binary);
/* Has a parser fill in the facts. */
int binary_examine(const struct opener *opener, struct binary *binary);
/* Takes facts that a parser has found, and makes them safe to use. */
void binary_set_facts(struct binary *binary, const struct elf_facts *found);
/* binary_examine() with a job of the caller's, whose result is the facts. */
int binary_examine_with(const struct opener *opener, struct binary *binary, struct sandbox_job job);

/*
 * Finding debug files: debug.c. Anyone can forge a build id or plant a link, so a file is used only
 * if both the opener's `process` and the request's asker may read it.
 */

/* Whether a process with this root directory is outside any container. */
bool is_host_root(int root_fd);
/* Steps through the directories that root has named for debug files. Start with *position 0. */
bool debug_next_directory(const struct helper_settings *settings, size_t *position,
			  char directory[PATH_MAX]);
/* The debug file of `binary`, which was at `path`, and need have no more than its facts. */
int debug_find(const struct opener *opener, const struct binary *binary, const char *path,
	       struct binary *ret);
/* The file in which dwz put the DWARF that `debug` shares with others. */
int debug_find_shared(const struct opener *opener, const struct binary *debug, int root_fd,
		      struct binary *ret);
/*
 * The .dwo file that has a path, or its name beside `code`; with no path, the .dwp file beside
 * `code`. Only a parser can tell whether it belongs.
 */
int debug_find_split(const struct opener *opener, const struct binary *code, const char *path,
		     struct binary *ret);
/* The file with the DWARF of the kernel, or of the module, that the request names. */
int debug_find_kernel(const struct opener *opener, struct binary *ret);
