/* Finds the file that was sampled, and makes sure that it is the same one. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "daemon/collect/stacks/code.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/proc.h"
#include "lib/file.h"

/* A larger file is known by its inode and times: reading all of it would burden the host. */
#define DIGEST_WHOLE_BYTES (16 * MIB)
#define DIGEST_CHUNK (64 * KIB)
#define SHA1_BYTES 20

/* In libiberty, which does not install its header. */
void *sha1_buffer(const char *buffer, size_t size, void *digest);

void binary_close(struct binary *binary)
{
	closep(&binary->fd);
	closep(&binary->root_fd);
	binary->fd = binary->root_fd = -1;
}

/* Reading /proc/kmsg or trace_pipe consumes them, and /proc/kcore is ELF. */
static bool is_kernel_interface(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 &&
	       (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
		system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC);
}

int open_handle(const struct credentials *user, int root_fd, const char *path, int flags)
{
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags };
	int fd = credentials_assume(user, &saved);

	if (fd < 0)
		return fd;
	if (root_fd >= 0)
		how.resolve |= RESOLVE_IN_ROOT;
	/* A link to /proc/self/fd/N would lead to what the opener itself has open. */
	if (root_fd >= 0 || saved.changed)
		how.resolve |= RESOLVE_NO_MAGICLINKS;
	fd = (int)syscall(SYS_openat2, root_fd < 0 ? AT_FDCWD : root_fd, path, &how, sizeof(how));
	return fd < 0 ? -errno : fd;
}

int reopen_regular(const struct credentials *user, int handle, struct stat *ret_status)
{
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
	char link[32];
	int fd;

	if (fstat(handle, ret_status) < 0)
		return -errno;
	if (!S_ISREG(ret_status->st_mode) || is_kernel_interface(handle))
		return -EMEDIUMTYPE;
	if (credentials_assume(user, &saved) < 0)
		return -EACCES;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	fd = open(link, flags | O_NOATIME);
	if (fd < 0 && errno == EPERM)
		fd = open(link, flags);
	return fd < 0 ? -errno : fd;
}

int open_regular(const struct credentials *user, int root_fd, const char *path, bool follow,
		 struct stat *ret_status)
{
	__autoclose int handle = open_handle(user, root_fd, path, follow ? 0 : O_NOFOLLOW);

	return handle < 0 ? handle : reopen_regular(user, handle, ret_status);
}

static int open_root_once(const struct credentials *user, const struct code_mapping *process)
{
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	pid_t pid = process_or_neighbour(process);
	char path[32];
	int fd;

	if (!pid)
		return -ESRCH;
	if (credentials_assume(user, &saved) < 0)
		return -EACCES;
	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int open_root(const struct credentials *user, const struct code_mapping *process)
{
	int fd = open_root_once(user, process);

	/* The process may have ended just as it was chosen, which can even give EACCES. */
	return fd < 0 ? open_root_once(user, process) : fd;
}

/* Every 64-bit process has the same vDSO, so the opener's own will do. */
static int open_vdso(struct binary *binary)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	binary->fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	if (binary->fd < 0 ||
	    fd_write_all(binary->fd, image, image->e_shoff + image->e_shnum * image->e_shentsize) ||
	    fstat(binary->fd, &binary->status) < 0)
		return HELPER_GONE;
	return 0;
}

/* Each chunk is hashed together with the digest so far. */
int binary_digest(struct binary *binary)
{
	const struct stat *status = &binary->status;
	bool whole = (uint64_t)status->st_size <= DIGEST_WHOLE_BYTES;
	const uint64_t identity[] = { status->st_dev,	       status->st_ino,
				      status->st_size,	       status->st_mtim.tv_sec,
				      status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
				      status->st_ctim.tv_nsec };
	__autofree char *buffer = malloc(SHA1_BYTES + DIGEST_CHUNK);
	uint32_t digest[SHA1_BYTES / sizeof(uint32_t)] = { 0 };

	if (!buffer)
		return -ENOMEM;
	if (!whole)
		sha1_buffer((const char *)identity, sizeof(identity), digest);
	for (off_t at = 0; at < (whole ? status->st_size : 1); at += DIGEST_CHUNK) {
		size_t size = MIN(DIGEST_CHUNK, (size_t)(status->st_size - at));

		if (pread(binary->fd, buffer + SHA1_BYTES, size, at) != (ssize_t)size)
			return HELPER_GONE;
		memcpy(buffer, digest, SHA1_BYTES);
		sha1_buffer(buffer, SHA1_BYTES + size, digest);
	}
	hex_encode(digest, DIGEST_BYTES, binary->digest);
	return 0;
}

bool binary_changed(const struct binary *binary)
{
	struct stat now;

	return fstat(binary->fd, &now) < 0 || now.st_size != binary->status.st_size ||
	       memcmp(&now.st_mtim, &binary->status.st_mtim, sizeof(now.st_mtim)) != 0;
}

struct search {
	const struct helper_request *request;
	int program_fd; /* Negative if the request's key decides. */
	struct binary *binary;
	bool denied;
};

static bool is_wanted(const struct search *search)
{
	struct binary *binary = search->binary;
	uint64_t id;

	if (search->program_fd < 0)
		return binary_digest(binary) == 0 &&
		       streq(binary->digest, search->request->key.digest);
	return code_identify(search->program_fd, binary->fd, &id) == 0 &&
	       id == search->request->mapping.id && binary_digest(binary) == 0;
}

static bool try_path(struct search *search, int root_fd, const char *path)
{
	struct binary *binary = search->binary;

	binary->fd = open_regular(&search->request->asker, root_fd, path, true, &binary->status);
	if (binary->fd >= 0 && is_wanted(search))
		return true;
	search->denied |= binary->fd == -EACCES;
	closep(&binary->fd);
	binary->fd = -1;
	return false;
}

static int find(struct search *search)
{
	const struct helper_request *request = search->request;
	const struct code_mapping *mapping = &request->mapping;
	struct binary *binary = search->binary;
	char link[80];

	if (streq(request->path, VDSO_NAME)) {
		if (open_vdso(binary) == 0 && binary_digest(binary) == 0 &&
		    (search->program_fd >= 0 || streq(binary->digest, request->key.digest)))
			return 0;
		binary_close(binary);
		return HELPER_GONE;
	}
	snprintf(link, sizeof(link), "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
		 mapping->pid, mapping->start, mapping->end);
	binary->root_fd = open_root(&request->asker, mapping);
	binary->by_process =
		(mapping->pid && !request->asker.uid && try_path(search, -1, link)) ||
		(binary->root_fd >= 0 && try_path(search, binary->root_fd, request->path));
	if (binary->by_process || (request->path[0] == '/' && try_path(search, -1, request->path)))
		return 0;
	/* A file that is not on the host may be in a container that the asker cannot enter. */
	if (binary->root_fd == -EACCES && access(request->path, F_OK) < 0)
		search->denied = true;
	return search->denied ? -EACCES : HELPER_GONE;
}

int binary_open_mapped(const struct helper_request *request, int program_fd, struct binary *ret)
{
	if (program_fd < 0)
		return HELPER_UNAVAILABLE;
	return find(&(struct search){ request, program_fd, .binary = ret }) < 0 ? HELPER_GONE : 0;
}

int binary_open_keyed(const struct helper_request *request, struct binary *ret)
{
	return find(&(struct search){ request, -1, .binary = ret });
}

static int examine(const struct sandbox_job *job)
{
	Elf *elf = elf_from_fd(job->fds[0]);

	if (!elf)
		return HELPER_NOT_ELF;
	elf_read_facts(elf, job->result);
	return 0;
}

int binary_examine(const struct opener *opener, struct binary *binary)
{
	return binary_examine_with(opener, binary,
				   (struct sandbox_job){ .run = examine, .fds = { binary->fd } });
}

void binary_set_facts(struct binary *binary, const struct elf_facts *found)
{
	struct elf_facts *facts = &binary->facts;

	*facts = *found;
	/* These become parts of paths. */
	hex_copy(facts->build_id, facts->build_id, sizeof(facts->build_id));
	hex_copy(facts->alt_build_id, facts->alt_build_id, sizeof(facts->alt_build_id));
	facts->debuglink[sizeof(facts->debuglink) - 1] = '\0';
	facts->alt_path[sizeof(facts->alt_path) - 1] = '\0';
	if (strchr(facts->debuglink, '/'))
		facts->debuglink[0] = '\0';
}

int binary_examine_with(const struct opener *opener, struct binary *binary, struct sandbox_job job)
{
	struct elf_facts facts = { 0 };
	int r;

	job.result = &facts;
	job.result_size = sizeof(facts);
	r = sandbox_run(&opener->sandbox, &job);
	binary_set_facts(binary, &facts);
	return r;
}

/* It does not open the file, which could break a lease or wait for a FIFO's writer. */
int opener_file_access(struct opener *opener)
{
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	const struct helper_request *request = &opener->request;
	struct stat status;

	return credentials_assume(&request->asker, &saved) == 0 &&
			       stat(request->path, &status) == 0 &&
			       status.st_ino == request->offset &&
			       faccessat(AT_FDCWD, request->path, R_OK, AT_EACCESS) == 0
		       ? 0
		       : -EACCES;
}
