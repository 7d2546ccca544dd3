#include "api/flat_json.hpp"

#include <rapidjson/reader.h>

#include <array>
#include <utility>

namespace seawall::api {
namespace {

using google::protobuf::FieldDescriptor;

class FlatReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, FlatReader> {
 public:
  explicit FlatReader(google::protobuf::Message& request)
      : request_(request), type_(*request.GetDescriptor()), fields_(*request.GetReflection()) {}

  bool StartObject() { return !std::exchange(is_open_, true); }
  static bool EndObject(rapidjson::SizeType /*size*/) { return true; }
  bool Key(const char* name, rapidjson::SizeType size, bool /*copy*/) {
    for (int index = 0; index < std::min(type_.field_count(), 64); ++index) {
      field_ = type_.field(index);
      if (field_->name() != std::string_view{name, size}) continue;
      const std::uint64_t earlier = std::exchange(seen_, seen_ | 1ULL << index);
      return earlier != seen_ && !field_->is_repeated();
    }
    return false;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (!takes(FieldDescriptor::CPPTYPE_STRING)) return false;
    if (field_->type() == FieldDescriptor::TYPE_BYTES && !field_->has_json_name()) return false;
    fields_.SetString(&request_, field_, {text, size});
    return true;
  }
  bool Bool(bool value) {
    if (!takes(FieldDescriptor::CPPTYPE_BOOL)) return false;
    fields_.SetBool(&request_, field_, value);
    return true;
  }
  bool Uint(unsigned value) { return Uint64(value); }
  bool Uint64(std::uint64_t value) {
    if (takes(FieldDescriptor::CPPTYPE_UINT64)) {
      fields_.SetUInt64(&request_, field_, value);
      return true;
    }
    if (!takes(FieldDescriptor::CPPTYPE_MESSAGE) || field_->message_type()->field_count() != 1) return false;
    const FieldDescriptor* wrapped = field_->message_type()->field(0);
    if (wrapped->cpp_type() != FieldDescriptor::CPPTYPE_UINT64 || wrapped->is_repeated()) return false;
    google::protobuf::Message* wrapper = fields_.MutableMessage(&request_, field_);
    wrapper->GetReflection()->SetUInt64(wrapper, wrapped, value);
    return true;
  }
  static bool Default() { return false; }

 private:
  bool takes(FieldDescriptor::CppType type) const { return field_ != nullptr && field_->cpp_type() == type; }

  google::protobuf::Message& request_;
  const google::protobuf::Descriptor& type_;
  const google::protobuf::Reflection& fields_;
  const FieldDescriptor* field_ = nullptr;
  std::uint64_t seen_ = 0;
  bool is_open_ = false;
};

}  // namespace

// Without escapes and with only ASCII there is no encoding to check.
bool read_flat_json(std::string_view text, google::protobuf::Message& request) {
  bool is_plain = true;
  for (const char letter : text) is_plain &= letter != '\\' && static_cast<signed char>(letter) > 0;
  constexpr std::size_t longest = 2047;
  if (!is_plain || text.size() > longest) return false;
  std::array<char, longest + 1> copy;
  copy[text.copy(copy.data(), longest)] = '\0';
  rapidjson::InsituStringStream stream{copy.data()};
  FlatReader reader{request};
  return !rapidjson::Reader{}.Parse<rapidjson::kParseInsituFlag>(stream, reader).IsError();
}

bool write_flat_json(const google::protobuf::Message& reply, std::string& json) {
  const google::protobuf::Descriptor& type = *reply.GetDescriptor();
  const google::protobuf::Reflection& fields = *reply.GetReflection();
  json.assign(1, '{');
  for (int index = 0; index < type.field_count(); ++index) {
    const FieldDescriptor* field = type.field(index);
    const bool is_count = field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64;
    if (field->is_repeated() || field->has_presence() ||
        (!is_count && field->cpp_type() != FieldDescriptor::CPPTYPE_BOOL))
      return false;
    json.append(index == 0 ? "\"" : ",\"").append(field->name()).append("\":");
    json += is_count                       ? std::to_string(fields.GetUInt64(reply, field))
            : fields.GetBool(reply, field) ? "true"
                                           : "false";
  }
  json += '}';
  return true;
}

}  // namespace seawall::api
