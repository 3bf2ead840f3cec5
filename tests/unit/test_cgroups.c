/* Units and containers from cgroup paths; container names and accounts from planted files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/collect/cgroups/accounts.h"
#include "daemon/collect/cgroups/containers.h"
#include "daemon/collect/cgroups/paths.h"
#include "daemon/symbols/helper/opener.h"
#include "tests/unit/support/files.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "f123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "0a1b2c3d-1111-2222-3333-444455556666"
#define POD_SLICE                                                                                  \
	"/kubepods.slice/kubepods-burstable.slice/"                                                \
	"kubepods-burstable-pod0a1b2c3d_1111_2222_3333_444455556666.slice"
#define POD_UNDER_CONTAINERD                                                                       \
	"/system.slice/containerd.service/"                                                        \
	"kubepods-burstable-pod0a1b2c3d_1111_2222_3333_444455556666.slice:cri-containerd:" ID
#define DOCKER "/system.slice/docker-" ID ".scope"

struct name {
	char text[CONTAINER_NAME_SIZE];
};

/* "" for no container, and "?" for one that no file names. */
static struct name container_at(const char *path)
{
	__cleanup(sandbox_free) struct sandbox sandbox = { .timeout_ns = 20 * NS_PER_SEC,
							   .memory_bytes = 512 * MIB };
	__autoclose int root_fd = open(test_path("/").text, O_PATH | O_CLOEXEC);
	struct container_ref ref;
	struct name name = { "" };

	assert_int_equal(sandbox_prepare(&sandbox), 0);
	assert_int_equal(chmod(test_path("/").text, 0755), 0);
	if (!cgroup_path_container(path, &ref))
		return name;
	if (ref.runtime == RUNTIME_NAMED)
		memcpy(name.text, ref.id, sizeof(ref.id));
	else if (!container_find_name(&sandbox, root_fd, &ref, name.text))
		return (struct name){ "?" };
	return name;
}

static void units_are_those_that_systemd_would_name(void **state)
{
	static const char *const cases[][2] = {
		{ "/", "" },
		{ "/plain/cgroup", "" },
		{ "/init.scope", "init.scope" },
		{ "/system.slice", "system.slice" },
		{ "/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service" },
		{ "/system.slice/udev.service/udev", "udev.service" },
		{ "/system.slice/_cpu.service", "cpu.service" },
		{ "/system.slice/docker-1.scope/system.slice/inner.service", "docker-1.scope" },
		{ "/user.slice/user-7.slice/user@7.service", "user@7.service" },
		{ "/user.slice/user-7.slice/user@7.service/app.slice/a.service", "a.service" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t length = 0;
		const char *found = cgroup_path_unit(cases[i][0], &length);
		__autofree char *unit = strndup(found ?: "", length);

		assert_string_equal(unit, cases[i][1]);
	}
}

static void docker_is_named_under_either_driver_and_any_data_root(void **state)
{
	assert_string_equal(container_at(DOCKER).text, "?");
	plant_file(
		test_path("/var/lib/docker/containers/" ID "/config.v2.json"),
		"{\"Args\":[\"Name\",\"\\\"}\"],\"Config\":{\"Name\":\"no\"},\"Name\" : \"/web\"}");
	assert_string_equal(container_at(DOCKER).text, "web");
	assert_string_equal(container_at("/docker/" ID "/init.scope").text, "web");
	assert_string_equal(container_at(DOCKER "/docker/" OTHER_ID).text, "web");
	assert_string_equal(container_at("/system.slice/docker.service").text, "");

	plant_file(test_path("/etc/docker/daemon.json"), "{\n \"data-root\": \"/srv\\/d\"\n}");
	plant_file(test_path("/srv/d/containers/" ID "/config.v2.json"), "{\"Name\":\"/moved\"}");
	assert_string_equal(container_at(DOCKER).text, "moved");
}

static void docker_from_snap_is_named(void **state)
{
	plant_file(test_path("/var/snap/docker/common/var-lib-docker/containers/" ID
			     "/config.v2.json"),
		   "{\"Name\":\"/web\"}");
	assert_string_equal(container_at(DOCKER).text, "web");
}

static void a_link_to_the_data_is_followed_below_the_machines_root(void **state)
{
	plant_file(test_path("/big/containers/" ID "/config.v2.json"), "{\"Name\":\"/web\"}");
	plant_file(test_path("/var/lib/other"), "");
	assert_int_equal(symlink("/big", test_path("/var/lib/docker").text), 0);
	assert_string_equal(container_at(DOCKER).text, "web");
}

static void containerd_needs_no_pod(void **state)
{
	assert_string_equal(container_at("/default/web").text, "web");
	assert_string_equal(container_at("/default/web/init.scope").text, "web");
	assert_string_equal(container_at("/default").text, "");
	assert_string_equal(container_at("/jobs/default/web").text, "");
	assert_string_equal(container_at("/system.slice/nerdctl-" ID ".scope").text, "?");
}

static void podman_is_named_but_not_its_monitor(void **state)
{
	plant_file(test_path("/var/lib/containers/storage/overlay-containers/containers.json"),
		   "[{\"id\":\"" OTHER_ID "\",\"names\":[\"other\"]}]");
	plant_file(
		test_path(
			"/var/lib/containers/storage/overlay-containers/volatile-containers.json"),
		"[{\"id\":\"" ID "\",\"names\":[\"db\",\"alias\"]}]");
	assert_string_equal(container_at("/machine.slice/libpod-" ID ".scope/container").text,
			    "db");
	assert_string_equal(container_at("/libpod_parent/libpod-" OTHER_ID).text, "other");
	assert_string_equal(container_at("/machine.slice/libpod-conmon-" ID ".scope").text, "");
}

static void a_users_container_is_named_only_from_that_users_file(void **state)
{
	const char *path = "/user.slice/user-4242.slice/user@4242.service/libpod-" ID ".scope";
	struct test_path list =
		test_path("/home/u/.local/share/containers/storage/vfs-containers/containers.json");

	plant_file(test_path("/etc/passwd"),
		   "root:x:0:0::/root:\nu:x:4242:4242::/home/u:/bin/sh\n");
	plant_file(list, "[{\"id\":\"" ID "\",\"names\":[\"mine\"]}]");
	assert_string_equal(container_at(path).text, "?");
	if (chown(list.text, 4242, 4242) < 0 || chmod(list.text, 0600) < 0) {
		print_message("giving a file away takes root\n");
		skip();
	}
	assert_string_equal(container_at(path).text, "mine");
}

static void kubernetes_is_named_from_its_log_directories(void **state)
{
	plant_file(test_path("/var/log/containers/api-7d9_shop_side-car-" ID ".log"), "");
	plant_file(test_path("/var/log/pods/shop_api-7d9_" POD "/side-car/0.log"), "");
	assert_string_equal(container_at(POD_SLICE "/cri-containerd-" ID ".scope").text,
			    "shop/api-7d9/side-car");
	assert_string_equal(container_at(POD_SLICE "/crio-" ID ".scope").text,
			    "shop/api-7d9/side-car");
	assert_string_equal(container_at("/kubepods/besteffort/pod" POD "/" ID).text,
			    "shop/api-7d9/side-car");
	assert_string_equal(container_at(POD_UNDER_CONTAINERD).text, "shop/api-7d9/side-car");
	assert_string_equal(container_at(POD_SLICE).text, "shop/api-7d9");
	assert_string_equal(container_at("/kubepods.slice").text, "");
}

/* Only the pod has a name, until `data` points to the container's. */
static bool name_pod_first(void *data, struct container_lookup *lookup)
{
	const char *const *own_name = data;

	assert_string_equal(lookup->ref.pod, POD);
	lookup->done(lookup, lookup->ref.id[0] ? *own_name : "shop/api");
	return true;
}

static bool goes_by(struct container *container, const char *own_name, const char *name)
{
	container_look_up(container, &(struct collect_hooks){ .data = &own_name,
							      .name_container = name_pod_first });
	return streq(container_name(container), name);
}

static void a_container_goes_by_its_pod_until_it_has_a_name(void **state)
{
	struct container *container = container_of_cgroup(POD_UNDER_CONTAINERD, NULL);

	assert_true(goes_by(container, NULL, "shop/api"));
	for (int tries = 0; !goes_by(container, "shop/api/web", "shop/api/web"); tries++) {
		assert_in_range(tries, 0, 10000);
		usleep(1000);
	}
	container_release(container);
}

static void lxc_and_nspawn_are_named_by_their_paths(void **state)
{
	assert_string_equal(container_at("/lxc.payload.box/init.scope").text, "box");
	assert_string_equal(container_at("/machine.slice/machine-a\\x2db.scope").text, "a-b");
	assert_string_equal(container_at("/machine.slice/systemd-nspawn@c.service/payload").text,
			    "c");
}

static void damaged_huge_and_special_files_give_no_name(void **state)
{
	struct test_path config = test_path("/var/lib/docker/containers/" ID "/config.v2.json");

	plant_file(config, "{\"Name\":\"/cut sho");
	assert_string_equal(container_at(DOCKER).text, "?");
	plant_file(config, "{\"Args\":\"");
	assert_int_equal(truncate(config.text, (off_t)(1024 * GIB)), 0);
	assert_string_equal(container_at(DOCKER).text, "?");
	assert_int_equal(unlink(config.text), 0);
	assert_int_equal(mkfifo(config.text, 0600), 0); /* Opening it would block. */
	assert_string_equal(container_at(DOCKER).text, "?");
}

static void a_failed_first_reading_is_no_baseline(void **state)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	__cleanup(cgroup_tree_close) struct cgroup_tree tree = {
		.root_fd = open(test_path("/").text, O_PATH)
	};
	__cleanup(accounts_end) struct accounts accounts = { .tree = &tree };
	struct cgroup *cgroup = calloc(1, sizeof(*cgroup) + sizeof("/"));
	struct stat status;

	assert_int_equal(fstat(tree.root_fd, &status), 0);
	cgroup->id = status.st_ino;
	cgroup->path[0] = '/';
	assert_int_equal(u64map_set(&tree.by_id, cgroup->id, (uintptr_t)cgroup), 0);
	assert_int_equal(accounts_begin(&accounts), 0);
	for (int i = 0; i < 2; i++) {
		plant_file(test_path("/cpu.stat"), i ? "usage_usec 9007\n" : "usage_usec 9000\n");
		cgroup->busy = true;
		assert_int_equal(accounts_close(&accounts, interval), 0);
	}
	assert_int_equal(interval->accounts.count, 1);
	assert_int_equal(interval->accounts.items[0].value[ACCOUNT_CPU_NS], 7 * NS_PER_US);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(units_are_those_that_systemd_would_name),
		cmocka_unit_test(docker_is_named_under_either_driver_and_any_data_root),
		cmocka_unit_test(docker_from_snap_is_named),
		cmocka_unit_test(a_link_to_the_data_is_followed_below_the_machines_root),
		cmocka_unit_test(containerd_needs_no_pod),
		cmocka_unit_test(podman_is_named_but_not_its_monitor),
		cmocka_unit_test(a_users_container_is_named_only_from_that_users_file),
		cmocka_unit_test(kubernetes_is_named_from_its_log_directories),
		cmocka_unit_test(a_container_goes_by_its_pod_until_it_has_a_name),
		cmocka_unit_test(lxc_and_nspawn_are_named_by_their_paths),
		cmocka_unit_test(damaged_huge_and_special_files_give_no_name),
		cmocka_unit_test(a_failed_first_reading_is_no_baseline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
