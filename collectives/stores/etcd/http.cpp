#include "collectives/stores/etcd/http.hpp"

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"

#ifdef LOCKSTEP_HAS_CURL

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>

#include <array>
#include <cmath>
#include <thread>

namespace lockstep::etcd {
namespace {

/// Two values of the greatest length, in base 64, fit well within it.
constexpr std::size_t longest_reply = std::size_t{8} << 20;

/// The functions of libcurl that we call, found by name.
class Curl {
  void* library_ = open_library();

  static void* open_library() {
    fill_standard_streams();
    for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
      if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    }
    fail(ErrorCode::unsupported, "etcd needs libcurl, and libcurl.so.4 does not load; install libcurl4");
  }

  template <class Function>
  Function* find(const char* name) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) fail(ErrorCode::unsupported, "libcurl has no {}", name);
    return reinterpret_cast<Function*>(function);
  }

 public:
  Curl() { find<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT); }

  decltype(curl_easy_init)* open = find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(curl_easy_cleanup)* close = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
  decltype(curl_easy_setopt)* set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(curl_easy_getinfo)* get = find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  decltype(curl_multi_init)* open_multi = find<decltype(curl_multi_init)>("curl_multi_init");
  decltype(curl_multi_cleanup)* close_multi = find<decltype(curl_multi_cleanup)>("curl_multi_cleanup");
  decltype(curl_multi_add_handle)* add = find<decltype(curl_multi_add_handle)>("curl_multi_add_handle");
  decltype(curl_multi_add_handle)* remove = find<decltype(curl_multi_add_handle)>("curl_multi_remove_handle");
  decltype(curl_multi_perform)* advance = find<decltype(curl_multi_perform)>("curl_multi_perform");
  decltype(curl_multi_wait)* wait = find<decltype(curl_multi_wait)>("curl_multi_wait");
  decltype(curl_multi_info_read)* result = find<decltype(curl_multi_info_read)>("curl_multi_info_read");
  decltype(curl_easy_strerror)* explain = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
  decltype(curl_slist_append)* append = find<decltype(curl_slist_append)>("curl_slist_append");
  decltype(curl_slist_free_all)* free_list = find<decltype(curl_slist_free_all)>("curl_slist_free_all");
};

const Curl& curl() {
  static const Curl functions;
  return functions;
}

struct Download {
  const Http::LineReader& on_line;
  std::string text;
  std::exception_ptr trouble;
};

/// Taking less than was offered ends the transfer.
std::size_t take_bytes(char* bytes, std::size_t /*one*/, std::size_t count, void* target) {
  auto& download = *static_cast<Download*>(target);
  try {
    download.text.append(bytes, count);
    for (std::size_t end = 0; download.on_line && (end = download.text.find('\n')) != std::string::npos;) {
      if (!download.on_line(std::string_view(download.text).substr(0, end))) return 0;
      download.text.erase(0, end + 1);
    }
    return download.text.size() <= longest_reply ? count : 0;
  } catch (...) {
    download.trouble = std::current_exception();
    return 0;
  }
}

int keep_from_children(void* /*unused*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return CURL_SOCKOPT_OK;
}

/// As curl_easy_perform, which sleeps for too long to keep the RunningClock going.
CURLcode perform(CURLM* multi, CURL* handle) {
  if (curl().add(multi, handle) != CURLM_OK) return CURLE_FAILED_INIT;
  for (int running = 0; curl().advance(multi, &running) == CURLM_OK && running > 0; RunningClock::now()) {
    int ready = 0;
    curl().wait(multi, nullptr, 0, static_cast<int>(RunningClock::nap.count()), &ready);
    // With no socket yet, it returns at once.
    if (ready == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  int more = 0;
  const CURLMsg* ending = curl().result(multi, &more);
  const CURLcode code = ending != nullptr ? ending->data.result : CURLE_FAILED_INIT;
  curl().remove(multi, handle);
  return code;
}

bool blames_certificates(CURLcode code, std::string_view detail) {
  // A server that wants another client certificate says so only in an alert.
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
         code == CURLE_SSL_CACERT_BADFILE || detail.find("alert bad certificate") != std::string_view::npos ||
         detail.find("alert certificate required") != std::string_view::npos;
}

}  // namespace

Http::Http(const Tls& tls) : handle_(curl().open()), multi_(curl().open_multi()) {
  if (handle_ == nullptr || multi_ == nullptr) fail(ErrorCode::aborted, "libcurl did not start");
  curl_slist* headers = nullptr;
  // The last makes a member that is cut off from the leader refuse, so that we turn to another.
  for (const char* header : {"Content-Type: application/json", "Expect:", "Grpc-Metadata-Hasleader: true"}) {
    headers = curl().append(headers, header);
  }
  headers_ = headers;
  const auto set = [this](CURLoption option, auto value) { curl().set(handle_, option, value); };
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_NOSIGNAL, 1L);
  // Clusters often set http_proxy for the way out, and etcd is never there.
  set(CURLOPT_PROXY, "");
  set(CURLOPT_SOCKOPTFUNCTION, &keep_from_children);
  set(CURLOPT_WRITEFUNCTION, &take_bytes);
  if (!tls.authority.empty()) {
    set(CURLOPT_CAINFO, tls.authority.c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!tls.certificate.empty()) set(CURLOPT_SSLCERT, tls.certificate.c_str());
  if (!tls.key.empty()) set(CURLOPT_SSLKEY, tls.key.c_str());
}

Http::~Http() {
  curl().close(handle_);
  curl().close_multi(multi_);
  curl().free_list(static_cast<curl_slist*>(headers_));
}

Http::Reply Http::post(const std::string& url, const std::string& body, Seconds limit,
                       const LineReader& on_line) {
  Download download{on_line};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const auto set = [this](CURLoption option, auto value) { curl().set(handle_, option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  set(CURLOPT_POSTFIELDS, body.data());
  set(CURLOPT_TIMEOUT_MS, std::max(1L, std::lround(1000 * limit.count())));
  set(CURLOPT_WRITEDATA, &download);
  set(CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = perform(multi_, handle_);
  set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
  if (download.trouble) std::rethrow_exception(download.trouble);
  if (code != CURLE_OK) {
    return {0, detail[0] != '\0' ? detail.data() : curl().explain(code),
            blames_certificates(code, detail.data()), code == CURLE_OPERATION_TIMEDOUT};
  }
  Reply reply{.text = std::move(download.text)};
  curl().get(handle_, CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

}  // namespace lockstep::etcd

#else

namespace lockstep::etcd {

Http::Http(const Tls& /*tls*/) {
  fail(ErrorCode::unsupported, "this build has no etcd; install libcurl4-openssl-dev, and build again");
}

Http::~Http() = default;

Http::Reply Http::post(const std::string& /*url*/, const std::string& /*body*/, Seconds /*limit*/,
                       const LineReader& /*on_line*/) {
  return {};
}

}  // namespace lockstep::etcd

#endif
