// SPDX-License-Identifier: GPL-2.0
/* bindgen's input: the headers, and one-line shims for what they define inline. */

#include <asm/ioctls.h>
#include <linux/dma-map-ops.h>
#include <linux/hrtimer.h>
#include <linux/kobject.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/tcp.h>
#include <linux/wait_bit.h>
#include <net/addrconf.h>
#include <net/inet_common.h>
#include <net/ipv6.h>
#include <net/protocol.h>
#include <net/route.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

/* Constants that are too much of a macro for bindgen. */
enum {
	SHIM_EPOLLIN = (__force int)(EPOLLIN | EPOLLRDNORM),
	SHIM_EPOLLOUT = (__force int)(EPOLLOUT | EPOLLWRNORM),
	SHIM_EPOLLERR = (__force int)EPOLLERR,
	SHIM_EPOLLHUP = (__force int)EPOLLHUP,
	SHIM_EPOLLRDHUP = (__force int)EPOLLRDHUP,
	SHIM_O_NONBLOCK = O_NONBLOCK,
};

/* Locks, waiting, timers and work */
void shim_spin_lock_bh(spinlock_t *lock) { spin_lock_bh(lock); }
int shim_spin_trylock_bh(spinlock_t *lock) { return spin_trylock_bh(lock); }
void shim_spin_unlock_bh(spinlock_t *lock) { spin_unlock_bh(lock); }
void shim_init_waitqueue_head(wait_queue_head_t *head) { init_waitqueue_head(head); }
void shim_wake_up(wait_queue_head_t *head) { wake_up(head); }
bool shim_wait_is_first(wait_queue_head_t *head, wait_queue_entry_t *wait) { return READ_ONCE(head->head.next) == &wait->entry; }
void shim_wait_until_zero(int *count) { wait_var_event(count, !smp_load_acquire(count)); }
u64 shim_ktime_get_ns(void) { return ktime_get_ns(); }
void shim_hrtimer_start(struct hrtimer *timer, u64 ns) { hrtimer_start(timer, ns_to_ktime(ns), HRTIMER_MODE_ABS_SOFT); }
bool shim_hrtimer_is_queued(struct hrtimer *timer) { return hrtimer_is_queued(timer); }
struct workqueue_struct *shim_alloc_workqueue(const char *name) { return alloc_workqueue("%s", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, name); }
bool shim_current_is_exiting(void) { return current->flags & PF_EXITING; }
bool shim_in_serving_softirq(void) { return in_serving_softirq(); }
bool shim_module_is_live(struct module *module) { return module_is_live(module); }

/* Counters */
void shim_this_cpu_add(u64 __percpu *counter, u64 amount) { this_cpu_add(*counter, amount); }
u64 shim_per_cpu_read(u64 __percpu *counter, unsigned int cpu) { return cpu_possible(cpu) ? READ_ONCE(*per_cpu_ptr(counter, cpu)) : 0; }
unsigned int shim_nr_cpu_ids(void) { return nr_cpu_ids; }
void shim_sysfs_attr_init(struct kobj_attribute *file) { sysfs_attr_init(&file->attr); }
int shim_sysfs_create_file(struct kobject *dir, struct kobj_attribute *file) { return sysfs_create_file(dir, &file->attr); }
int shim_sysfs_emit_u64(char *page, u64 value) { return sysfs_emit(page, "%llu\n", value); }

/* Devices */
bool shim_ib_device_try_get(struct ib_device *device) { return ib_device_try_get(device); }
const struct ib_device_attr *shim_ib_device_attrs(struct ib_device *device) { return &device->attrs; }
int shim_ibdev_to_node(struct ib_device *device) { return ibdev_to_node(device); }
bool shim_ib_device_is_iwarp(struct ib_device *device) { return device->node_type == RDMA_NODE_RNIC; }
bool shim_ib_dma_is_coherent(struct ib_device *device) { return ib_uses_virt_dma(device) || dev_is_dma_coherent(device->dma_device); }

/* DMA */
bool shim_node_online(int node) { return node < MAX_NUMNODES && node_online(node); }
int shim_node_of(const void *memory) { return page_to_nid(virt_to_page(memory)); }
u64 shim_ib_dma_map_single(struct ib_device *device, void *cpu, size_t size, enum dma_data_direction way) { return ib_dma_map_single(device, cpu, size, way); }
int shim_ib_dma_mapping_error(struct ib_device *device, u64 address) { return ib_dma_mapping_error(device, address); }
void shim_ib_dma_unmap_without_sync(struct ib_device *device, u64 address, size_t size, enum dma_data_direction way) { if (!ib_uses_virt_dma(device)) dma_unmap_single_attrs(device->dma_device, address, size, way, DMA_ATTR_SKIP_CPU_SYNC); }
void shim_ib_dma_sync_for_cpu(struct ib_device *device, u64 address, size_t size) { ib_dma_sync_single_for_cpu(device, address, size, DMA_FROM_DEVICE); }
void shim_ib_dma_sync_for_device(struct ib_device *device, u64 address, size_t size, enum dma_data_direction way) { ib_dma_sync_single_for_device(device, address, size, way); }
void shim_sg_set_dma(struct scatterlist *sg, u64 address, unsigned int size) { sg_dma_address(sg) = address, sg_dma_len(sg) = size; }

/* Verbs */
u32 shim_ib_pd_local_dma_lkey(struct ib_pd *pd) { return pd->local_dma_lkey; }
void shim_ib_dealloc_pd(struct ib_pd *pd) { ib_dealloc_pd(pd); }
struct ib_cq *shim_ib_alloc_cq_any(struct ib_device *device, void *context, int entries) { return ib_alloc_cq_any(device, context, entries, IB_POLL_SOFTIRQ); }
void *shim_ib_cq_context(struct ib_cq *cq) { return cq->cq_context; }
int shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *first, const struct ib_send_wr **refused) { return ib_post_send(qp, first, refused); }
int shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *only) { return ib_post_recv(qp, only, NULL); }
int shim_ib_map_mr_sg_zbva(struct ib_mr *mr, struct scatterlist *sg, int entries) { return ib_map_mr_sg_zbva(mr, sg, entries, NULL, PAGE_SIZE); }
void shim_ib_dereg_mr(struct ib_mr *mr) { ib_dereg_mr(mr); }
struct rdma_cm_id *shim_rdma_create_id(struct net *net, rdma_cm_event_handler handler, void *context) { return rdma_create_id(net, handler, context, RDMA_PS_TCP, IB_QPT_RC); }

/* Namespaces and routes */
struct net *shim_init_net(void) { return &init_net; }
struct rtable *shim_ip_route_output_key(struct net *net, struct flowi4 *flow) { return ip_route_output_key(net, flow); }
void shim_ip_rt_put(struct rtable *route) { ip_rt_put(route); }

bool shim_ipv6_chk_addr(struct net *net, const struct in6_addr *ip) { return ipv6_mod_enabled() && ipv6_chk_addr(net, ip, NULL, 0); }
struct dst_entry *shim_ip6_dst_lookup_flow(struct net *net, struct flowi6 *flow) { return ipv6_mod_enabled() ? ip6_dst_lookup_flow(net, NULL, flow, NULL) : ERR_PTR(-EAFNOSUPPORT); }

/* Sockets */
struct shim_sock {
	struct inet_sock inet;
	void *protocol_state;
	struct ipv6_pinfo inet6;
};

void shim_sock_hold(struct sock *sk) { sock_hold(sk); }
void shim_sock_put(struct sock *sk) { sock_put(sk); }
struct net *shim_sock_net(struct sock *sk) { return sock_net(sk); }
int shim_sk_family(struct sock *sk) { return sk->sk_family; }
bool shim_ipv6_only_sock(struct sock *sk) { return ipv6_only_sock(sk); }
void shim_sk_set_rcvlowat(struct sock *sk, int bytes) { WRITE_ONCE(sk->sk_rcvlowat, bytes); }
int shim_sk_rcvlowat(struct sock *sk) { return READ_ONCE(sk->sk_rcvlowat); }
struct proto *shim_sk_prot(struct sock *sk) { return sk->sk_prot_creator; }
void shim_sk_data_ready(struct sock *sk) { READ_ONCE(sk->sk_data_ready)(sk); }
void shim_sk_write_space(struct sock *sk) { READ_ONCE(sk->sk_write_space)(sk); }
void shim_sk_state_change(struct sock *sk) { READ_ONCE(sk->sk_state_change)(sk); }
void shim_sk_set_state(struct sock *sk, int state) { WRITE_ONCE(sk->sk_state, state); }
void shim_sk_set_err(struct sock *sk, int error) { WRITE_ONCE(sk->sk_err, error); }
int shim_sk_err(struct sock *sk) { return READ_ONCE(sk->sk_err); }
int shim_sock_error(struct sock *sk) { return sock_error(sk); }
long shim_sock_sndtimeo(struct sock *sk) { return sock_sndtimeo(sk, false); }
long shim_sock_rcvtimeo(struct sock *sk) { return sock_rcvtimeo(sk, false); }
long shim_sock_lingertime(struct sock *sk) { return sock_flag(sk, SOCK_LINGER) ? READ_ONCE(sk->sk_lingertime) : -1; }
void shim_sock_poll_wait(struct file *file, struct socket *socket, poll_table *table) { sock_poll_wait(file, socket, table); }
int shim_copy_from_sockptr(void *to, const sockptr_t *from, size_t size) { return copy_from_sockptr(to, *from, size); }

void shim_sock_set_timeouts(struct sock *sk, long jiffies) { sk->sk_rcvtimeo = sk->sk_sndtimeo = jiffies; }

/* What an accepted socket takes over from its listener */
void shim_sk_copy_protocol(struct sock *to, struct sock *from) { to->sk_protocol = from->sk_protocol, to->sk_destruct = from->sk_destruct; }
void shim_sk_copy_rcvlowat(struct sock *to, struct sock *from) { to->sk_rcvlowat = READ_ONCE(from->sk_rcvlowat); }
#ifdef CONFIG_IPV6
void shim_sk_set_pinet6(struct sock *sk) { inet_sk(sk)->pinet6 = &((struct shim_sock *)sk)->inet6; }
#endif
void shim_sk_copy_timeouts(struct sock *to, struct sock *from) { to->sk_rcvtimeo = READ_ONCE(from->sk_rcvtimeo), to->sk_sndtimeo = READ_ONCE(from->sk_sndtimeo); }
void shim_sk_copy_linger(struct sock *to, struct sock *from) { to->sk_lingertime = READ_ONCE(from->sk_lingertime), sock_valbool_flag(to, SOCK_LINGER, sock_flag(from, SOCK_LINGER)); }
void shim_security_sk_clone(struct sock *to, struct sock *from) { security_sk_clone(from, to); }
