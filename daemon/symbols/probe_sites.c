/* Asks a helper where to put the probes of a user function, and words its refusals. */
#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/symbols/code/exits.h"
#include "daemon/symbols/state.h"
#include "daemon/symbols/symbols.h"

static int explain_refusal(const struct function_exits *exits, const char *name,
			   struct error *error)
{
	static const char *const reasons[REFUSAL_COUNT] = {
		[REFUSED_OLD_GO] = "it is Go code, which must be 64-bit and from Go 1.18 or later",
		[REFUSED_NO_SIZE] = "no symbol tells where this code ends",
		[REFUSED_UNKNOWN_INSTRUCTION] = "it has bytes that are no known instruction",
		[REFUSED_STRAY_JUMP] = "it jumps to code that belongs to no known function",
		[REFUSED_SPLIT_INSTRUCTION] = "it jumps into the middle of an instruction",
		[REFUSED_DATA] = "it seems to keep data among its instructions",
		[REFUSED_NO_END] = "it runs on past its own end",
		[REFUSED_BY_KERNEL] = "the kernel cannot probe its entry or one of its exits",
		[REFUSED_TOO_LARGE] = "with its tail calls it has over 255 exits or 1 MB of code",
	};

	return error_set(error, -EOPNOTSUPP,
			 "%s cannot be probed safely: %s (at 0x%" PRIx64 "); time a caller instead",
			 name, reasons[(unsigned int)exits->refusal % REFUSAL_COUNT],
			 exits->address);
}

static int explain_failure(int r, const char *path, const char *name, struct error *error)
{
	switch (r) {
	case -ENOENT:
		return error_set(error, r, "%s has no function '%s'; it may have been inlined",
				 path, name);
	case -ENODATA:
		return error_set(
			error, -ENOENT,
			"%s is stripped and exports no function '%s'; install its debug package",
			path, name);
	case -ENOTUNIQ:
		return error_set(
			error, r,
			"%s has several functions called '%s'; if they are overloads, give the mangled name that nm prints",
			path, name);
	case -ELIBACC:
		return error_set(
			error, r,
			"'%s' in %s only chooses among variants for each CPU; name the variant that `profctl top` shows",
			name, path);
	case -EOPNOTSUPP:
		return error_set(error, r, "%s is not a program for this machine", path);
	case -ENOSYS:
		return error_set(error, r, "cannot decode %s without libcapstone; install it",
				 path);
	default:
		return error_set(error, r, "cannot read %s: %s", path, helper_failure(r));
	}
}

int symbols_find_function(struct symbols *symbols, int fd, const char *path, const char *name,
			  struct probe_sites *ret, struct error *error)
{
	__cleanup(helper_stop) struct helper helper = { .helpers = symbols->helpers };
	struct helper_call call = HELPER_CALL(HELPER_FIND_FUNCTION);
	__autoclose int answer_fd = memfd_create("exits", MFD_CLOEXEC);
	struct function_exits exits;
	int r;

	if (snprintf(call.request.path, PATH_MAX, "%s", path) >= PATH_MAX ||
	    snprintf(call.request.name, sizeof(call.request.name), "%s", name) >=
		    (int)sizeof(call.request.name))
		return error_set(error, -EINVAL, "the path or the function's name is too long");
	call.fds[0] = fd;
	call.fds[1] = answer_fd;
	r = answer_fd < 0 ? -errno : helper_call(&helper, &call);
	if (r < 0 && r != EXITS_REFUSED)
		return explain_failure(r, path, name, error);
	if (pread(answer_fd, &exits, sizeof(exits), 0) != sizeof(exits) ||
	    exits.sites.count > PROBE_SITES_MAX)
		return explain_failure(HELPER_CRASHED, path, name, error);
	if (r < 0)
		return explain_refusal(&exits, name, error);
	*ret = exits.sites;
	return 0;
}
