"""The `boilerplate` screen: stock phrases of the model that wrote the answers.

Each pattern is in the first person, so an answer may talk about ChatGPT or about refusals.
"""

from dataprep_assets.screening.model import Detector, TextPlace, matches

_I_AM = r"I(?: am|['’]m)"
_I_CANNOT = rf"(?:I (?:can ?not|can['’]t|won['’]t|will not)|{_I_AM} (?:unable|not able) to)"
_REFUSALS = (
    rf"(?:[Ss]orry|apologi[sz]e|apologies),? (?:but )?{_I_CANNOT} "
    r"(?:assist|help|comply|fulfill?|provide|do that|answer|generate|create|engage|continue)",
    rf"{_I_CANNOT} (?:(?:assist|help)(?: you)? with|comply with|fulfill?) (?:that|this|your)",
    r"I must (?:respectfully )?decline (?:to|this|that|your request)",
    r"(?:抱歉|对不起|對不起)[，,。]? ?(?:但是?)?我(?:无法|不能|無法)"
    r"(?:协助|帮|提供|回答|满足|完成|生成|協助|幫)",
    r"我(?:无法|不能)(?:协助|满足|回答)(?:您的|你的|这个|该|此)(?:请求|要求|问题)",
    r"(?:申し訳(?:ありません|ございません)|すみません)(?:が|。)[^。\n]{0,30}"
    r"(?:お手伝い|お答え|お応え)(?:することは|は|が)?でき(?:ません|かねます)",
    r"(?:リクエスト|ご要望|ご依頼)には(?:お応え|お答え|対応)でき(?:ません|かねます)",
)
_DISCLAIMERS = (
    r"[Aa]s an? (?:AI|artificial intelligence|(?:AI |large )?language model)"
    r"(?: language model| model| assistant)?(?:,| I\b| developed| trained)",
    rf"{_I_AM} (?:just|only) an? (?:AI|language model)\b",
    r"(?:作为|作為|身为)(?:一个|一個|一名)?(?: ?AI ?|人工智能|大?型?语言模型)"
    r"(?:语言模型|助手|模型)?[，,]? ?我",
    r"(?:AI|人工知能)(?:言語モデル|アシスタント)(?:として、|なので|であるため)"
    r"|私は(?:AI|言語モデル)(?:なので|として|であるため)",
)
_MODELS = (
    r"(?:ChatGPT|GPT-?[3-9]|Claude|Gemini|Bard|L[Ll]a[Mm][Aa]|Qwen|DeepSeek|Grok|Copilot|Kimi"
    r"|Vicuna|Mixtral|ChatGLM|通义千问|文心一言)"
)
_MAKERS = (
    r"(?:Open ?AI|Anthropic|Google|Meta|Mistral|Alibaba|DeepSeek|xAI|Microsoft"
    r"|阿里|百度|深度求索|谷歌)"
)
_IDENTITIES = (
    rf"(?:{_I_AM}|[Mm]y name is|call me) {_MODELS}(?:[^a-zA-Z'’]|$)",
    rf"(?:{_I_AM}|I was|As)(?: an?(?: AI| large| language| model| assistant| chatbot)+,?)? "
    rf"(?:developed|trained|created|made|built) by {_MAKERS}",
    rf"我(?:是|叫) ?{_MODELS}|我是(?:一个)?由? ?{_MAKERS}[^。，\n]{{0,6}}(?:开发|训练|研发|创建)的",
    rf"私(?:は|の名前は)、? ?(?:{_MODELS}|{_MAKERS} ?(?:が|によって|により)(?:開発|訓練|作成))",
)
_CUT_OFFS = (
    r"[Mm]y (?:last |latest )?(?:knowledge|training)(?: data)? (?:cut-? ?off|update)",
    r"[Aa]s of my (?:last|latest|most recent) (?:update|training)",
    r"[Mm]y (?:knowledge|training data) (?:only )?(?:goes|extends|is current|is limited) "
    r"(?:up |only )?(?:to|until|through|as of) (?:[A-Z][a-z]+ )?20\d\d",
    r"我的(?:知识|知識|训练数据)库?(?:截止|截至|只更新|更新至)|截至我(?:的知识|最后一?次?更新|上次更新)",
    r"私の(?:知識|学習データ|トレーニングデータ)(?:のカットオフ|は、?20\d\d年)|知識のカットオフ",
)


def _detector(kind: str, phrases: tuple[str, ...]) -> Detector:
    pattern = "|".join(phrases)
    places = frozenset({TextPlace.ANSWER, TextPlace.REASONING})
    return Detector(kind, pattern, matches(pattern), places, literal=True)


DETECTORS = (
    _detector("refusal", _REFUSALS),
    _detector("ai_disclaimer", _DISCLAIMERS),
    _detector("model_identity", _IDENTITIES),
    _detector("knowledge_cutoff", _CUT_OFFS),
)
