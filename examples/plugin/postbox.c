/* A whole Lockstep plug-in. Every rank posts its input in the store and adds up everyone's, which is right
 * but slow. Put your library's calls in create(), destroy() and run(). */
#include <stdio.h>
#include <stdlib.h>

#include <lockstep/plugin.h>

typedef struct {
  lockstep_store* store;
  unsigned long calls;
} Postbox;

static lockstep_status create(const lockstep_setup* setup, lockstep_group* group, lockstep_error* error) {
  Postbox* box = calloc(1, sizeof *box);
  if (box == NULL) {
    snprintf(error->message, sizeof error->message, "out of memory");
    return LOCKSTEP_ABORTED;
  }
  box->store = setup->store;
  group->state = box;
  return LOCKSTEP_OK;
}

static void destroy(lockstep_group* group) { free(group->state); }

static const char* objection(const lockstep_group* group, const lockstep_call* call) {
  (void)group;
  if (call->collective == LOCKSTEP_BARRIER) return NULL;
  if (call->collective != LOCKSTEP_ALL_REDUCE || call->op != LOCKSTEP_SUM) return "it only sums";
  if (call->type != LOCKSTEP_FLOAT32) return "it has only float32";
  return call->count > 4096 ? "it takes at most 4096 elements" : NULL;
}

static lockstep_status run(lockstep_group* group, const lockstep_call* call, lockstep_error* error) {
  Postbox* box = group->state;
  const size_t bytes = call->count * sizeof(float); /* None in a barrier. */
  char key[64];
  snprintf(key, sizeof key, "%lu/%d", ++box->calls, group->rank);
  lockstep_status status = box->store->set(box->store, key, call->in, bytes, error);

  /* In rank order, so that all ranks get the same bits. */
  for (int rank = 0; rank < group->size && status == LOCKSTEP_OK; ++rank) {
    const void* posted = NULL;
    size_t posted_bytes = 0;
    snprintf(key, sizeof key, "%lu/%d", box->calls, rank);
    status = box->store->wait(box->store, key, &posted, &posted_bytes, error);
    if (status == LOCKSTEP_OK && posted_bytes != bytes) {
      snprintf(error->message, sizeof error->message, "rank %d gave another count", rank);
      status = LOCKSTEP_MISMATCH;
    }
    if (status != LOCKSTEP_OK) error->peer = rank;
    float* sums = call->out;
    const float* values = posted;
    for (size_t i = 0; i < call->count && status == LOCKSTEP_OK; ++i) {
      sums[i] = rank == 0 ? values[i] : sums[i] + values[i];
    }
  }
  return status;
}

const lockstep_plugin* lockstep_plugin_entry(void) {
  static const lockstep_plugin plugin = {
      .version = LOCKSTEP_PLUGIN_VERSION,
      .struct_size = sizeof plugin,
      .name = "postbox",
      .create = create,
      .destroy = destroy,
      .objection = objection,
      .run = run,
  };
  return &plugin;
}
