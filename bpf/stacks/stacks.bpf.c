/* Owns the maps of stack capture, and has the programs that the daemon runs on request. */
#include "bpf/stacks/mappings.bpf.h"

/* The code id of the file that the caller has mapped at an address. */
SEC("syscall")
int identify(struct identify_request *request)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct vm_area_struct___vma *vma;
	struct maple_copy node = { 0 };
	__u64 file;

	vma = (void *)vma_find(&node, (__u64)BPF_CORE_READ(task, mm), request->address);
	if (!vma)
		return EAGAIN;
	file = (__u64)BPF_CORE_READ(vma, vm_file);
	if (!file)
		return EBADF;
	request->id = file_code_id(file);
	return 0;
}

SEC("syscall")
int read_kernel(struct read_kernel_request *request)
{
	__u64 data[READ_KERNEL_SIZE / 8] = { 0 }, size = request->size;

	if (size > sizeof(data) || bpf_probe_read_kernel(data, size, (void *)request->address))
		return EFAULT;
#pragma unroll
	for (int i = 0; i < READ_KERNEL_SIZE / 8; i++)
		request->data[i] = data[i];
	return 0;
}
