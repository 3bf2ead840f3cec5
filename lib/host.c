#include "lib/host.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/file.h"

#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU /* PROC_PID_INIT_INO */
#define BTF_MAX_BYTES (64 * MIB)

/* The names of types, fields and functions lie in one table, with a NUL between each two. */
static bool btf_has_name(const char *btf, size_t size, const char *prefix, const char *name)
{
	char entry[64] = "";

	return memmem(btf, size, entry,
		      (size_t)snprintf(entry + 1, sizeof(entry) - 1, "%s%s", prefix, name) + 2);
}

struct kernel_features kernel_features_in(const void *btf, size_t size)
{
	static const char *const helpers[] = { "bpf_task_pt_regs", "bpf_loop", "bpf_strncmp",
					       "bpf_copy_from_user_task" };
	struct kernel_features features = { .has_btf = true };

	/* Each helper has a typedef. Its function may be left out, as Debian 11's build does. */
	for (size_t i = 0; i < ARRAY_SIZE(helpers) && !features.missing_helper; i++)
		if (!btf_has_name(btf, size, "btf_", helpers[i]))
			features.missing_helper = helpers[i];
	features.has_maple_tree = btf_has_name(btf, size, "", "mm_mt");
	features.has_lock_tracepoints = btf_has_name(btf, size, "btf_trace_", "contention_begin");
	return features;
}

struct kernel_features host_kernel_features(void)
{
	__autofree char *btf = NULL;
	size_t size;

	if (file_read(HOST_BTF, BTF_MAX_BYTES, &btf, &size) < 0 || !size)
		return (struct kernel_features){ 0 };
	return kernel_features_in(btf, size);
}

enum lockdown host_lockdown(void)
{
	char line[128];

	if (file_read_line("/sys/kernel/security/lockdown", line, sizeof(line)) < 0)
		return LOCKDOWN_UNKNOWN;
	if (strstr(line, "[confidentiality]"))
		return LOCKDOWN_CONFIDENTIALITY;
	return strstr(line, "[integrity]") ? LOCKDOWN_INTEGRITY : LOCKDOWN_NONE;
}

const char *host_process(void)
{
	return getenv("PROFD_HOST_PID") ?: "self";
}

static bool has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool host_may_load_bpf(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

bool host_in_pid_namespace(void)
{
	struct stat status;

	/* With no such link, either the kernel has no pid namespaces or /proc is another one's. */
	if (stat("/proc/self/ns/pid", &status) < 0)
		return access("/proc/self", F_OK) < 0;
	return status.st_ino != INITIAL_PID_NAMESPACE;
}
