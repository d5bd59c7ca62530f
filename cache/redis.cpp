#include "cache/redis.hpp"

#include "base/error.hpp"

#if __has_include(<hiredis/hiredis.h>)

#include <fcntl.h>
#include <hiredis/hiredis.h>

#include <array>

#include "base/deadline.hpp"
#include "base/library.hpp"

#define KILN_SPELL(tokens) #tokens
#define KILN_SPELL_VALUE(macro) KILN_SPELL(macro)

namespace kiln::cache {
namespace {

constexpr std::chrono::milliseconds kRedisTimeout(1000);
/// A little longer, so that it only ends a call that has been given up on.
constexpr timeval kSocketTimeout = {.tv_sec = 2, .tv_usec = 0};

struct Hiredis {
  decltype(redisConnectWithTimeout)* connect = nullptr;
  decltype(redisSetTimeout)* set_timeout = nullptr;
  decltype(redisCommandArgv)* command = nullptr;
  decltype(freeReplyObject)* free_reply = nullptr;
  decltype(redisFree)* disconnect = nullptr;

  Hiredis() {
    // Its structures differ between releases, so only the one that Kiln was built with will do.
    const std::array<std::string, 1> names = {"libhiredis.so." KILN_SPELL_VALUE(HIREDIS_SONAME)};
    const Library library = Library::open("hiredis", names);
    library.bind(connect, "redisConnectWithTimeout");
    library.bind(set_timeout, "redisSetTimeout");
    library.bind(command, "redisCommandArgv");
    library.bind(free_reply, "freeReplyObject");
    library.bind(disconnect, "redisFree");
  }
};

const Hiredis& hiredis() {
  static const Hiredis loaded;
  return loaded;
}

template <class Work>
auto in_time(Work work) {
  auto result = within(kRedisTimeout, std::move(work));
  if (!result) {
    fail(ErrorKind::unavailable, "no answer in {} ms", kRedisTimeout.count());
  }
  return *std::move(result);
}

std::shared_ptr<void> connect_to_redis(const Hiredis& api, const Url& url) {
  const std::shared_ptr<redisContext> context(
      api.connect(url.host.c_str(), url.port, kSocketTimeout), api.disconnect);
  if (context == nullptr || context->err != 0 ||
      api.set_timeout(context.get(), kSocketTimeout) != REDIS_OK) {
    fail(ErrorKind::unavailable, "{}", context != nullptr ? context->errstr : "out of memory");
  }
  fcntl(context->fd, F_SETFD, FD_CLOEXEC);
  return context;
}

RedisConnection::Reply send_to_redis(redisContext& context, const std::vector<std::string>& words) {
  std::vector<const char*> starts;
  std::vector<std::size_t> lengths;
  for (const std::string& word : words) {
    starts.push_back(word.data());
    lengths.push_back(word.size());
  }
  const std::unique_ptr<redisReply, decltype(freeReplyObject)*> reply(
      static_cast<redisReply*>(hiredis().command(&context, static_cast<int>(words.size()),
                                                 starts.data(), lengths.data())),
      hiredis().free_reply);
  if (reply == nullptr) {
    fail(ErrorKind::unavailable, "{}", static_cast<const char*>(context.errstr));
  }
  return {.is_error = reply->type == REDIS_REPLY_ERROR,
          .text = reply->str != nullptr ? std::string(reply->str, reply->len) : ""};
}

}  // namespace

RedisConnection::RedisConnection(const Url& url)
    : context_(in_time([&api = hiredis(), url] { return connect_to_redis(api, url); })) {
  const auto require = [this](std::vector<std::string> words) {
    if (const Reply reply = command(std::move(words)); reply.is_error) {
      fail(ErrorKind::unavailable, "{}", reply.text);
    }
  };
  if (!url.user.empty()) {
    require({"AUTH", url.user, url.password});
  } else if (!url.password.empty()) {
    require({"AUTH", url.password});
  }
  if (!url.path.empty()) {
    require({"SELECT", url.path});
  }
}

RedisConnection::Reply RedisConnection::command(std::vector<std::string> words) {
  return in_time([context = context_, words = std::move(words)] {
    return send_to_redis(*static_cast<redisContext*>(context.get()), words);
  });
}

}  // namespace kiln::cache

#else

namespace kiln::cache {

RedisConnection::RedisConnection(const Url& /*url*/) {
  fail(ErrorKind::unavailable, "this Kiln was built without hiredis's headers");
}

RedisConnection::Reply RedisConnection::command(std::vector<std::string> /*words*/) {
  internal_error("there is no connection without hiredis");
}

}  // namespace kiln::cache

#endif
