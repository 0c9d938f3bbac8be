// SPDX-License-Identifier: GPL-2.0
/*
 * The parts of libibverbs and librdmacm that ctypes cannot reach: inline
 * functions and structure layouts. Nothing here blocks or knows the protocol.
 * Every int result is zero or more on success, and -errno on failure.
 */

#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

#define RESOLVE_MS 20000

struct endpoint {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *wakeups;
	struct ibv_cq *cq;
	struct ibv_mr *local, *exposed;
};

/* verbs.py mirrors these two. */
struct event {
	const char *name;
	struct rdma_cm_id *id;
	uint32_t length;
	uint8_t data[256];
};

struct completion {
	uint64_t tag;
	uint32_t status, length;
};

static int checked(int result)
{
	return result ? -errno : 0;
}

static struct sockaddr_in socket_address(uint32_t host, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htobe16(port), { htobe32(host) } };
}

struct endpoint *peer_new(void)
{
	return calloc(1, sizeof(struct endpoint));
}

/* Takes over a listener's request, if given one. Returns the descriptor for events. */
int peer_open(struct endpoint *e, struct rdma_cm_id *request)
{
	e->id = request;
	e->events = rdma_create_event_channel();
	if (!e->events)
		return -errno;
	if (request ? rdma_migrate_id(request, e->events) :
		      rdma_create_id(e->events, &e->id, NULL, RDMA_PS_TCP))
		return -errno;
	return checked(fcntl(e->events->fd, F_SETFL, O_NONBLOCK)) ?: e->events->fd;
}

void peer_free(struct endpoint *e)
{
	if (e->id && e->id->qp)
		rdma_destroy_qp(e->id);
	if (e->exposed)
		ibv_dereg_mr(e->exposed);
	if (e->local)
		ibv_dereg_mr(e->local);
	if (e->cq)
		ibv_destroy_cq(e->cq);
	if (e->wakeups)
		ibv_destroy_comp_channel(e->wakeups);
	if (e->pd)
		ibv_dealloc_pd(e->pd);
	if (e->id)
		rdma_destroy_id(e->id);
	if (e->events)
		rdma_destroy_event_channel(e->events);
	free(e);
}

/* Returns the port. */
int peer_listen(struct endpoint *e, uint32_t host)
{
	struct sockaddr_in address = socket_address(host, 0);

	if (rdma_bind_addr(e->id, (struct sockaddr *)&address) || rdma_listen(e->id, 16))
		return -errno;
	return be16toh(rdma_get_src_port(e->id));
}

int peer_resolve_address(struct endpoint *e, uint32_t host, uint16_t port)
{
	struct sockaddr_in address = socket_address(host, port);

	return checked(rdma_resolve_addr(e->id, NULL, (struct sockaddr *)&address, RESOLVE_MS));
}

int peer_resolve_route(struct endpoint *e)
{
	return checked(rdma_resolve_route(e->id, RESOLVE_MS));
}

/* Returns how many events it took: 0 or 1. */
int peer_take_event(struct endpoint *e, struct event *out)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(e->events, &event))
		return errno == EAGAIN ? 0 : -errno;
	out->name = rdma_event_str(event->event);
	out->id = event->id;
	out->length = event->param.conn.private_data ? event->param.conn.private_data_len : 0;
	if (out->length)
		memcpy(out->data, event->param.conn.private_data, out->length);
	rdma_ack_cm_event(event);
	return 1;
}

/* All posts use `memory`. Returns the descriptor that signals completions. */
int peer_create_queues(struct endpoint *e, uint32_t sends, uint32_t receives, void *memory,
		       size_t size)
{
	struct ibv_context *device = e->id->verbs;
	struct ibv_qp_init_attr attributes = {
		.cap = { sends, receives, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	if (!(e->pd = ibv_alloc_pd(device)) ||
	    !(e->local = ibv_reg_mr(e->pd, memory, size, IBV_ACCESS_LOCAL_WRITE)) ||
	    !(e->wakeups = ibv_create_comp_channel(device)) ||
	    !(e->cq = ibv_create_cq(device, sends + receives, NULL, e->wakeups, 0)))
		return -errno;
	attributes.send_cq = attributes.recv_cq = e->cq;
	if (rdma_create_qp(e->id, e->pd, &attributes) || fcntl(e->wakeups->fd, F_SETFL, O_NONBLOCK))
		return -errno;
	return e->wakeups->fd;
}

int peer_expose(struct endpoint *e, void *memory, size_t size, uint32_t *key)
{
	e->exposed = ibv_reg_mr(e->pd, memory, size,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!e->exposed)
		return -errno;
	*key = e->exposed->rkey;
	return 0;
}

/* RNR retry stays 0, so that a Send without a buffer is fatal. */
static struct rdma_conn_param parameters(const void *data, uint8_t length)
{
	return (struct rdma_conn_param){ data, length, .retry_count = 6 };
}

int peer_connect(struct endpoint *e, const void *data, uint8_t length)
{
	struct rdma_conn_param request = parameters(data, length);

	return checked(rdma_connect(e->id, &request));
}

int peer_accept(struct endpoint *e, const void *data, uint8_t length)
{
	struct rdma_conn_param reply = parameters(data, length);

	return checked(rdma_accept(e->id, &reply));
}

int peer_reject(struct endpoint *e, const void *data, uint8_t length)
{
	return checked(rdma_reject(e->id, data, length));
}

int peer_disconnect(struct endpoint *e)
{
	return checked(rdma_disconnect(e->id));
}

static struct ibv_sge local_bytes(struct endpoint *e, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)e->local->addr + offset, length, e->local->lkey };
}

/* Providers disagree about the sign of an error from a post. */
int peer_post_receive(struct endpoint *e, uint64_t tag, size_t offset, uint32_t length)
{
	struct ibv_sge bytes = local_bytes(e, offset, length);
	struct ibv_recv_wr *refused, request = { .wr_id = tag, .sg_list = &bytes, .num_sge = 1 };

	return -abs(ibv_post_recv(e->id->qp, &request, &refused));
}

/* Posts a Send, or with `is_write` a Write to `address` under `key`. */
int peer_post(struct endpoint *e, uint64_t tag, size_t offset, uint32_t length, int is_write,
	      uint64_t address, uint32_t key)
{
	struct ibv_sge bytes = local_bytes(e, offset, length);
	struct ibv_send_wr *refused, request = {
		.wr_id = tag,
		.sg_list = &bytes,
		.num_sge = 1,
		.opcode = is_write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
		.wr.rdma = { address, key },
	};

	return -abs(ibv_post_send(e->id->qp, &request, &refused));
}

/* Returns how many completions it took: 0 or 1. After 0, the next one signals the descriptor. */
int peer_take_completion(struct endpoint *e, struct completion *out)
{
	struct ibv_wc done;
	int count = ibv_poll_cq(e->cq, 1, &done);

	if (!count) {
		struct ibv_cq *cq;
		void *context;

		while (!ibv_get_cq_event(e->wakeups, &cq, &context))
			ibv_ack_cq_events(cq, 1);
		if (ibv_req_notify_cq(e->cq, 0))
			return -EIO;
		count = ibv_poll_cq(e->cq, 1, &done);
	}
	if (count > 0)
		*out = (struct completion){ done.wr_id, done.status, done.byte_len };
	return count < 0 ? -EIO : count;
}
