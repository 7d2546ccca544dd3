#include "api/json.hpp"

#include <fmt/format.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>

#include <cmath>

#include <set>

#include "api/flat_json.hpp"
#include "api/request_error.hpp"
#include "base/percent_decoding.hpp"
#include "base/text.hpp"

namespace seawall::api {
namespace {

namespace protobuf = google::protobuf;
using protobuf::Message;
using rapidjson::SizeType;
using rapidjson::StringBuffer;
using Field = protobuf::FieldDescriptor;
template <typename Derived>
using JsonHandler = rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Derived>;
// Escapes all but ASCII, which makes the text safe on a terminal.
using AsciiWriter = rapidjson::Writer<StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>;

constexpr unsigned kMaxJsonDepth = 8;

// Describes the messages to protobuf's JSON converter: with bytes as text, with times in whole seconds, and
// in a request with each nested message as the one number that it wraps.
class JsonTypes final : public protobuf::util::TypeResolver {
 public:
  protobuf::util::Status ResolveMessageType(const std::string& url, protobuf::Type* type) override {
    protobuf::util::Status status = compiled_->ResolveMessageType(url, type);
    if (type->name() == "google.protobuf.Timestamp") type->mutable_fields()->RemoveLast();
    for (protobuf::Field& field : *type->mutable_fields()) {
      field.clear_oneof_index();  // Or an optional field could not be given twice.
      if (field.kind() == protobuf::Field::TYPE_BYTES) field.set_kind(protobuf::Field::TYPE_STRING);
      if (field.kind() == protobuf::Field::TYPE_MESSAGE && type->name().ends_with("Request"))
        field.set_type_url("type.googleapis.com/google.protobuf.UInt64Value");
    }
    return status;
  }
  protobuf::util::Status ResolveEnumType(const std::string& url, protobuf::Enum* type) override {
    return compiled_->ResolveEnumType(url, type);
  }

 private:
  std::unique_ptr<TypeResolver> compiled_{protobuf::util::NewTypeResolverForDescriptorPool(
      "type.googleapis.com", protobuf::DescriptorPool::generated_pool())};
};

std::string type_url(const Message& message) {
  return "type.googleapis.com/" + message.GetTypeName();
}

rapidjson::ParseResult parse(std::string_view json, auto&& handler) {
  rapidjson::MemoryStream stream{json.data(), json.size()};
  return rapidjson::Reader{}.Parse<rapidjson::kParseValidateEncodingFlag>(stream, handler);
}

// Bytes are left out, unless the proto gives them a name for JSON.
bool is_text_field(const Field* field) {
  return field->type() != Field::TYPE_BYTES || field->has_json_name();
}

const Field* field_named(const Message& request, const std::string& name) {
  const auto& type = *request.GetDescriptor();
  if (const Field* field = type.FindFieldByName(name); field != nullptr && is_text_field(field)) return field;
  std::string known;
  for (int index = 0; index < type.field_count(); ++index) {
    if (is_text_field(type.field(index))) known += (known.empty() ? "" : ", ") + type.field(index)->name();
  }
  throw RequestError(printable(name.substr(0, 64)), known.empty() ? "unknown field; this call takes none"
                                                                  : "unknown field; known are " + known);
}

// What stands for a field that protobuf leaves out.
std::string_view unset_value(const Field* field) {
  if (field->has_presence()) return "null";
  if (field->is_repeated()) return field->is_map() ? "{}" : "[]";
  if (field->cpp_type() == Field::CPPTYPE_STRING) return R"("")";
  return field->cpp_type() == Field::CPPTYPE_BOOL ? "false" : "0";
}

// Writes protobuf's JSON anew as it is parsed. It adds the fields that are unset, unquotes 64-bit numbers,
// and rounds fractions to multiples of 1 / `scale`.
template <typename Writer>
class ReplyWriter : public Writer {
 public:
  ReplyWriter(StringBuffer& out, const Message& reply, double scale)
      : Writer(out), root_(reply.GetDescriptor()), scale_(scale) {}

  bool StartObject() {
    objects_.push_back({objects_.empty() ? root_ : objects_.back().field->message_type()});
    return Writer::StartObject();
  }
  bool Key(const char* name, SizeType size, bool /*copy*/) {
    const protobuf::Descriptor& type = *objects_.back().type;
    const Field* field = type.map_value() != nullptr ? type.map_value() : type.FindFieldByName(name);
    write_unset_before(field->number());
    objects_.back().field = field;
    return Writer::Key(name, size);
  }
  bool EndObject(SizeType /*size*/) {
    write_unset_before(INT_MAX);
    objects_.pop_back();
    return Writer::EndObject();
  }
  bool String(const char* text, SizeType size, bool /*copy*/) {
    const Field* field = objects_.back().field;
    const bool is_text = field->cpp_type() == Field::CPPTYPE_STRING || !parse_number(text);
    return is_text ? Writer::String(text, size) : write_raw(text);
  }
  bool Double(double value) { return write_raw(fmt::to_string(std::round(value * scale_) / scale_)); }

 private:
  struct OpenObject {
    const protobuf::Descriptor* type;
    const Field* field = nullptr;  // The latest. protobuf writes them in the order of their numbers.
  };

  void write_unset_before(int number) {
    const auto [type, latest] = objects_.back();
    for (int index = 0; type->map_value() == nullptr && index < type->field_count(); ++index) {
      const Field* field = type->field(index);
      if (field->number() >= number || (latest != nullptr && field->number() <= latest->number())) continue;
      if (is_text_field(field) && Writer::Key(field->name().c_str())) write_raw(unset_value(field));
    }
  }
  bool write_raw(std::string_view json) {
    return Writer::RawValue(json.data(), json.size(), rapidjson::kNumberType);
  }

  const protobuf::Descriptor* root_;
  double scale_;
  std::vector<OpenObject> objects_;
};

void write_json(const Message& message, auto& writer) {
  std::string binary;
  {
    protobuf::io::StringOutputStream stream{&binary};
    protobuf::io::CodedOutputStream coded{&stream};
    coded.SetSerializationDeterministic(true);  // Sorts the keys of maps.
    message.SerializeToCodedStream(&coded);
  }
  JsonTypes types;
  std::string json;
  protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  if (!BinaryToJsonString(&types, type_url(message), binary, &json, options).ok() ||
      parse(json, writer).IsError())
    throw Error(message.GetTypeName() + " has no JSON form");
}

struct DepthLimit : JsonHandler<DepthLimit> {
  bool StartObject() { return ++depth <= kMaxJsonDepth; }
  bool StartArray() { return StartObject(); }
  bool EndObject(SizeType /*size*/) { return depth-- > 0; }
  bool EndArray(SizeType size) { return EndObject(size); }

  unsigned depth = 0;
};

enum class RepeatedKeys : std::uint8_t { refused, merged };

// Throws for a field that is unknown or of the wrong type, which protobuf would convert, or refuse without
// its name.
class RequestChecker : public JsonHandler<RequestChecker> {
 public:
  RequestChecker(const Message& request, RepeatedKeys repeats) : request_(request), repeats_(repeats) {}

  bool StartObject() const { return require(field_ == nullptr); }
  static bool EndObject(SizeType /*size*/) { return true; }
  bool Key(const char* name, SizeType size, bool /*copy*/) {
    field_ = field_named(request_, {name, size});
    if (repeats_ == RepeatedKeys::refused && !seen_.insert(field_).second)
      throw RequestError(field_->name(), "is given twice");
    item_.reset();
    return true;
  }
  bool StartArray() {
    require(field_ != nullptr && field_->is_repeated() && !item_);
    item_ = 0;
    return true;
  }
  static bool EndArray(SizeType /*size*/) { return true; }
  bool String(const char* /*text*/, SizeType /*size*/, bool /*copy*/) {
    if (item_) ++*item_;
    return require(item_ || takes(Field::CPPTYPE_STRING));
  }
  bool Null() const { return require(field_ != nullptr && !item_); }
  bool Bool(bool /*value*/) const { return require(takes(Field::CPPTYPE_BOOL)); }
  bool Uint(unsigned value) const { return takes(Field::CPPTYPE_UINT32) || Uint64(value); }
  bool Uint64(std::uint64_t /*value*/) const {
    if (takes(Field::CPPTYPE_UINT32)) throw RequestError(field_->name(), "is too large");
    return require(takes(Field::CPPTYPE_UINT64) || takes(Field::CPPTYPE_MESSAGE));
  }
  bool Default() const { return require(false); }

 private:
  bool takes(Field::CppType type) const {
    return field_ != nullptr && !field_->is_repeated() && field_->cpp_type() == type;
  }

  bool require(bool is_right_type) const {
    if (is_right_type) return true;
    if (field_ == nullptr) throw RequestError("body", "must be a JSON object");
    const std::string& name = field_->name();
    if (item_) throw RequestError(fmt::format("{}[{}]", name, *item_), "must be a string");
    if (field_->is_repeated()) throw RequestError(name, "must be an array of strings");
    if (takes(Field::CPPTYPE_STRING)) throw RequestError(name, "must be a string");
    if (takes(Field::CPPTYPE_BOOL)) throw RequestError(name, "must be true or false");
    throw RequestError(name, "must be a whole number, and not negative");
  }

  const Message& request_;
  RepeatedKeys repeats_;
  std::set<const Field*> seen_;
  const Field* field_ = nullptr;
  std::optional<std::size_t> item_;  // The index of the next value, inside an array.
};

// Takes off `query` what stands before the first separator. Unlike take_item(), it keeps white space.
std::string_view take_until(std::string_view& query, char separator) {
  const std::string_view part = query.substr(0, query.find(separator));
  query.remove_prefix(std::min(query.size(), part.size() + 1));
  return part;
}

std::string query_text(std::string_view encoded) {
  if (std::optional<std::string> text = percent_decoded(encoded, PlusSign::space)) return std::move(*text);
  throw RequestError("query", "a % must be followed by two hex digits");
}

// The JSON that a query's value stands for.
std::string query_json(const Field* field, std::string_view text) {
  if (field->is_repeated()) {
    std::vector<std::string> items;
    while (!text.empty()) items.push_back(json_string(take_until(text, ',')));
    return fmt::format("[{}]", fmt::join(items, ","));
  }
  const bool is_literal = field->cpp_type() != Field::CPPTYPE_STRING && trim(text) != "null" &&
                          !parse(text, DepthLimit{}).IsError();
  return is_literal ? std::string{text} : json_string(text);
}

void read_request(std::string_view text, Message& request, RepeatedKeys repeats) {
  if (read_flat_json(text, request)) return;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // A byte order mark.
  // The syntax is checked first, because protobuf also accepts what is not JSON, such as {a: 1,}.
  const rapidjson::ParseResult syntax = parse(text, DepthLimit{});
  if (syntax == rapidjson::kParseErrorTermination)
    throw RequestError("body", fmt::format("nested deeper than {}", kMaxJsonDepth));
  if (syntax == rapidjson::kParseErrorNumberTooBig)
    throw RequestError("body", "holds a number that is too large");
  if (syntax.IsError())
    throw RequestError("body", fmt::format("not valid JSON at byte {}", syntax.Offset() + 1));
  parse(text, RequestChecker{request, repeats});

  JsonTypes types;
  std::string binary;
  if (!JsonToBinaryString(&types, type_url(request), {text.data(), text.size()}, &binary).ok() ||
      !request.MergeFromString(binary))
    throw RequestError("body", "not valid JSON");
}

}  // namespace

std::string json_string(std::string_view text) {
  // RapidJSON reads up to three bytes past a UTF-8 sequence that is cut short.
  const std::string padded = std::string{text} + "   ";
  StringBuffer json;
  const bool is_utf8 = AsciiWriter{json}.String(padded.data(), static_cast<SizeType>(text.size()));
  return is_utf8 ? json.GetString() : json_string(printable(text));
}

std::string to_json(const Message& message) {
  if (std::string flat; write_flat_json(message, flat)) return flat;
  StringBuffer json;
  ReplyWriter<AsciiWriter> writer{json, message, 1e3};
  write_json(message, writer);
  return json.GetString();
}

std::string to_indented_json(const Message& message) {
  StringBuffer json;
  ReplyWriter<rapidjson::PrettyWriter<StringBuffer>> writer{json, message, 1e9};
  writer.SetIndent(' ', 2);
  write_json(message, writer);
  return json.GetString();
}

void read_json(std::string_view text, Message& request) {
  read_request(text, request, RepeatedKeys::refused);
}

void read_query(std::string_view query, Message& request) {
  std::vector<std::string> members;
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    if (pair.empty()) continue;
    const Field* field = field_named(request, query_text(take_until(pair, '=')));
    const std::string text = query_text(pair);
    if (printable(text) != text) throw RequestError(field->name(), "must be printable UTF-8");
    members.push_back(fmt::format(R"("{}":{})", field->name(), query_json(field, text)));
  }
  if (!members.empty())
    read_request(fmt::format("{{{}}}", fmt::join(members, ",")), request, RepeatedKeys::merged);
}

}  // namespace seawall::api
