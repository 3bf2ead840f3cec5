#include "daemon/collect/latency/read/values.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>

#include "daemon/collect/mountinfo.h"

#define MAJOR_OF(device) ((unsigned int)((device) >> MINOR_BITS))
#define MINOR_OF(device) ((unsigned int)((device) & ((1U << MINOR_BITS) - 1)))
#define DEVICE_NAMES_BYTES (256 * KIB)
#define SHOWN_SIZE 256

void devices_init(struct devices *devices)
{
	*devices = (struct devices){ .tables = {
					     open("/proc/1/mountinfo", O_RDONLY | O_CLOEXEC),
					     open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC) } };
}

static void devices_forget(struct devices *devices)
{
	intern_free(&devices->names);
	u64map_free(&devices->mounts);
	u64map_free(&devices->disks);
	devices->read = false;
}

void devices_recheck(struct devices *devices)
{
	devices->checked = false;
	u64map_free(&devices->disks);
}

void devices_free(struct devices *devices)
{
	closep(&devices->tables[0]);
	closep(&devices->tables[1]);
	devices_forget(devices);
}

/* `ranks` holds how good each device's name is. A whole file system's first mount is best. */
static void read_mounts(struct devices *devices, int table, struct u64map *ranks)
{
	__autoclose int fd = fcntl(table, F_DUPFD_CLOEXEC, 3);
	__cleanup(mountinfo_close) struct mountinfo mount = { .file = fd >= 0 ? fdopen(fd, "r")
									      : NULL };

	if (!mount.file)
		return;
	fd = -1;
	rewind(mount.file);
	while (mountinfo_next(&mount)) {
		uint64_t device = (uint64_t)mount.major << MINOR_BITS | mount.minor;
		uint64_t rank = streq(mount.root, "/") ? 1 : 2, *best = u64map_slot(ranks, device);
		int64_t name;

		if (!best || (*best && *best <= rank))
			continue;
		*best = rank;
		name = intern_add(&devices->names, mount.point, strlen(mount.point));
		if (name >= 0)
			u64map_set(&devices->mounts, device, (uint64_t)name);
	}
}

/* What was unmounted keeps its name, for the calls that were made before. */
static void refresh_mounts(struct devices *devices)
{
	struct pollfd changes[] = { { .fd = devices->tables[0], .events = POLLPRI },
				    { .fd = devices->tables[1], .events = POLLPRI } };
	__cleanup(u64map_free) struct u64map ranks = { 0 };

	devices->checked = true;
	if (poll(changes, ARRAY_SIZE(changes), 0) <= 0 && devices->read)
		return;
	if (intern_bytes(&devices->names) > DEVICE_NAMES_BYTES)
		devices_forget(devices);
	for (size_t i = 0; i < ARRAY_SIZE(devices->tables); i++)
		read_mounts(devices, devices->tables[i], &ranks);
	devices->read = true;
}

static const char *disk_name(struct devices *devices, uint64_t device)
{
	const uint64_t *known = u64map_find(&devices->disks, device);
	char path[64], target[PATH_MAX] = "";
	const char *name;
	int64_t id;

	if (known)
		return intern_data(&devices->names, *known);
	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", MAJOR_OF(device), MINOR_OF(device));
	if (readlink(path, target, sizeof(target) - 1) > 0 && strchr(target, '/'))
		name = strrchr(target, '/') + 1;
	else
		name = strrchr(path, '/') + 1;
	id = intern_add(&devices->names, name, strlen(name));
	if (id < 0)
		return "?";
	u64map_set(&devices->disks, device, (uint64_t)id);
	return intern_data(&devices->names, (size_t)id);
}

static const char *mount_name(struct devices *devices, uint64_t device)
{
	const uint64_t *known;

	if (!devices->checked)
		refresh_mounts(devices);
	known = u64map_find(&devices->mounts, device);
	return known ? intern_data(&devices->names, *known) : disk_name(devices, device);
}

uint32_t error_label(struct dict *dict, uint32_t error)
{
	/* The kernel's own, then those of NFSv4 that a working client meets. */
	static const struct {
		uint32_t error;
		const char *name;
	} others[] = {
		{ 515, "ENOIOCTLCMD" },
		{ 517, "EPROBE_DEFER" },
		{ 518, "EOPENSTALE" },
		{ 521, "EBADHANDLE" },
		{ 523, "EBADCOOKIE" },
		{ 524, "ENOTSUPP" },
		{ 526, "ESERVERFAULT" },
		{ 528, "EJUKEBOX" },
		{ 529, "EIOCBQUEUED" },
		{ 10008, "NFS4ERR_DELAY" },
		{ 10010, "NFS4ERR_DENIED" },
		{ 10011, "NFS4ERR_EXPIRED" },
		{ 10013, "NFS4ERR_GRACE" },
		{ 10022, "NFS4ERR_STALE_CLIENTID" },
		{ 10023, "NFS4ERR_STALE_STATEID" },
		{ 10024, "NFS4ERR_OLD_STATEID" },
		{ 10025, "NFS4ERR_BAD_STATEID" },
		{ 10052, "NFS4ERR_BADSESSION" },
	};

	if (!error)
		return 0;
	if ((error >= 512 && error <= 514) || error == 516) /* ERESTARTSYS and its kin. */
		return dict_add_string(dict, "restart");
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (others[i].error == error)
			return dict_add_string(dict, others[i].name);
	if (strerrorname_np((int)error))
		return dict_add_string(dict, strerrorname_np((int)error));
	return dict_add_format(dict, "error_%" PRIu32, error);
}

/* Readers must see no address of the kernel's, nor one from the top half of a process's space. */
static bool looks_like_address(uint64_t number)
{
	return (number >> 56 == 0xff && -number > UINT32_MAX / 64) || number >> 46 == 1;
}

static const char *block_operation(uint64_t operation)
{
	/* Those whose numbers are the same in every supported kernel. */
	static const char *const names[] = {
		[0] = "read",	      [1] = "write",	    [2] = "flush",	[3] = "discard",
		[5] = "secure_erase", [9] = "write_zeroes", [34] = "driver_in", [35] = "driver_out",
	};

	return (operation < ARRAY_SIZE(names) ? names[operation] : NULL) ?: "other";
}

/* Leaves `shown` empty for a value that is not known, or not to be shown. */
static void show_value(struct devices *devices, enum value_style style,
		       const struct call_values *values, size_t slot, char *shown)
{
	uint64_t number = slot < VALUE_NUMBERS ? values->number[slot] : 0;

	*shown = '\0';
	if (style == VALUE_TEXT && slot == VALUE_NUMBERS)
		snprintf(shown, SHOWN_SIZE, "%.*s", VALUE_TEXT_SIZE, values->text);
	else if (style == VALUE_TEXT)
		snprintf(shown, SHOWN_SIZE, "%.8s", (const char *)&values->number[slot]);
	else if (style == VALUE_MOUNT && number)
		snprintf(shown, SHOWN_SIZE, "%s", mount_name(devices, number));
	else if (style == VALUE_DISK)
		snprintf(shown, SHOWN_SIZE, "%s", disk_name(devices, number));
	else if (style == VALUE_BLOCK_OPERATION)
		snprintf(shown, SHOWN_SIZE, "%s", block_operation(number));
	else if (style == VALUE_SIGNED && !looks_like_address(number))
		snprintf(shown, SHOWN_SIZE, "%" PRId64, (int64_t)number);
	else if (style == VALUE_UNSIGNED && !looks_like_address(number))
		snprintf(shown, SHOWN_SIZE, "%" PRIu64, number);
}

uint32_t values_label(struct devices *devices, struct dict *dict, const struct value_names *names,
		      const struct call_values *values, bool all)
{
	char text[ARRAY_SIZE(names->value) * (FIELD_NAME_SIZE + 4 * SHOWN_SIZE)], *end = text;

	*end = '\0';
	for (size_t slot = 0; slot < ARRAY_SIZE(names->value); slot++) {
		char shown[SHOWN_SIZE];

		if (!all && !(names->labels >> slot & 1))
			continue;
		show_value(devices, names->value[slot].style, values, slot, shown);
		if (!*shown)
			continue;
		if (end > text)
			*end++ = LABEL_SEPARATOR;
		end = stpcpy(stpcpy(end, names->value[slot].name), "=");
		for (const char *at = shown; *at; at++)
			end = *at == LABEL_SEPARATOR ? stpcpy(end, "\\x3b") : mempcpy(end, at, 1);
		*end = '\0';
	}
	return dict_add_string(dict, text);
}
