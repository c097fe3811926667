#include "launch/messages/protocol.hpp"

namespace lockstep::launch {

// Words and paths need not be UTF-8, so they go in the body, each with a zero byte after it.
Message Orders::message() const {
  Message message{
      Record("orders").set("pin", pin).set("terminal", terminal).set("patience", patience.count())};
  message.head.set("outlives", outlives)
      .set("has_vendor", has_vendor)
      .set("words", command.size())
      .set("variables", variables.size())
      .set("defaults", defaults.size());
  const auto put = [&](const std::string& text) { message.body.append(text).push_back('\0'); };
  for (const std::string& text : {program, folder, rank_variable, gather}) put(text);
  for (const std::string& word : command) put(word);
  for (const Variables* list : {&variables, &defaults}) {
    for (const auto& [name, value] : *list) {
      put(name);
      put(value);
    }
  }
  return message;
}

Orders Orders::from(const Message& message) {
  const Record& head = message.head;
  Orders orders{.pin = head.flag("pin"),
                .terminal = head.flag("terminal"),
                .patience = Seconds(head.number("patience")),
                .outlives = head.flag("outlives"),
                .has_vendor = head.has("has_vendor") && head.flag("has_vendor")};
  std::size_t at = 0;
  const auto take = [&] {
    std::string text = message.body.substr(at, message.body.find('\0', at) - at);
    at += text.size() + 1;
    return text;
  };
  const auto take_variables = [&](std::int64_t count) {
    Variables list;
    for (; count > 0; --count) list.push_back({take(), take()});  // Braces keep the order.
    return list;
  };
  for (std::string* text : {&orders.program, &orders.folder, &orders.rank_variable, &orders.gather})
    *text = take();
  for (auto count = head.integer("words"); count > 0; --count) orders.command.push_back(take());
  orders.variables = take_variables(head.integer("variables"));
  orders.defaults = take_variables(head.integer("defaults"));
  return orders;
}

}  // namespace lockstep::launch
